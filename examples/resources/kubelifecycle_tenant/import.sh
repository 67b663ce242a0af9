terraform import kubelifecycle_tenant.acme tenant/acme
