package extension

import "testing"

func TestMergeRandomKeepsPasswordsAndMakesOtherChanges(t *testing.T) {
	for _, test := range []struct{ ours, theirs, live, want string }{
		{"aaaa", "bbbb", "kept", "kept"},
		{"a!b#c", "x!y#z", "k$e%p", "k$e%p"},
		{"pg://app:aaaa@new:5432/app?ssl=1", "pg://app:bbbb@new:5432/app?ssl=1", "pg://app:kept@old/app", "pg://app:kept@new:5432/app?ssl=1"},
		{"postgres://app:aaaa@db", "postgres://app:bbbb@db", "other shape", "other shape"},
		{
			"level: debug\nnew: line\npassword: aaaa\ntoken: cccc", "level: debug\nnew: line\npassword: bbbb\ntoken: dddd",
			"level: info\npassword: kept\ntoken: also", "level: debug\nnew: line\npassword: kept\ntoken: also",
		},
		{"-----BEGIN KEY\naaaa", "-----BEGIN KEY\nbbbb", "-----BEGIN KEY\nkept\nmore", "-----BEGIN KEY\nkept\nmore"},
	} {
		if got := mergeRandom(test.ours, test.theirs, test.live); got != test.want {
			t.Errorf("%q: got %q, want %q", test.ours, got, test.want)
		}
	}
}
