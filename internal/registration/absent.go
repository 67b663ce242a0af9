package registration

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/lifecycle"
)

// absentSite stands in for a member that is skipped. If it is lost, all that is recorded there is
// taken to be as it was, and is named as left behind. Otherwise all of that is gone.
type absentSite struct {
	lifecycle.PlainSite
	record *lifecycle.Record
	lost   bool
}

var errSkipped = errors.New("the member is lost, and is skipped")

func (s absentSite) Identity(context.Context) (string, error) { return s.record.Sites[memberSite], nil }

func (s absentSite) Observe(_ context.Context, refs []lifecycle.Ref) (map[lifecycle.Ref]lifecycle.Object, error) {
	live := map[lifecycle.Ref]lifecycle.Object{}
	for _, ref := range refs {
		if entry, recorded := s.record.Lookup(ref); recorded && s.lost {
			live[ref] = lifecycle.Object{
				Ref: ref, UID: cmp.Or(entry.UID, ref.Key()), Fingerprint: entry.Fingerprint, Unmarkable: true,
				Protected: "remains, if the lost member still exists",
			}
		}
	}
	return live, nil
}

func (s absentSite) Surveyor() lifecycle.Surveyor {
	return lifecycle.SurveyFunc(func(ctx context.Context, scope lifecycle.Scope) (lifecycle.Survey, error) {
		var refs []lifecycle.Ref
		for _, entry := range slices.Concat(scope.Roots, scope.Known) {
			refs = append(refs, entry.Ref)
		}
		live, err := s.Observe(ctx, refs)
		return lifecycle.Survey{Objects: slices.Collect(maps.Values(live))}, err
	})
}

func (absentSite) Permit(context.Context, []lifecycle.Access) error { return nil }

func (absentSite) Resolve(_ context.Context, selector lifecycle.Selector) (lifecycle.Selector, bool, error) {
	return selector, false, nil
}

func (absentSite) Rehearse(context.Context, lifecycle.Desired, lifecycle.Mark, *lifecycle.Object) (lifecycle.Rehearsal, error) {
	return lifecycle.Rehearsal{}, errSkipped
}

func (absentSite) Apply(context.Context, lifecycle.Desired, lifecycle.Mark, *lifecycle.Object) (lifecycle.Object, error) {
	return lifecycle.Object{}, errSkipped
}

func (absentSite) Unready(context.Context, []lifecycle.Object) (map[lifecycle.Ref]string, error) {
	return nil, nil
}

func (absentSite) Delete(context.Context, lifecycle.Verdict) error { return errSkipped }

func (absentSite) Release(context.Context, lifecycle.Object) error { return nil }
