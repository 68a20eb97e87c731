use kube::ResourceExt;
use stanchion_crds::keys::NODE_ROLE_PREFIX;
use stanchion_machine_config::*;

#[test]
fn every_linux_node_has_one_pool() {
    let mut pools: Vec<_> = default_pools().map(|(pool, _)| pool).into();
    for name in ["infra", "gpu"] {
        let mut pool = MachineConfigPool::default();
        pool.metadata.name = Some(name.into());
        pool.spec.node_selector = Selector::of(&format!("{NODE_ROLE_PREFIX}{name}"), "");
        pools.push(pool);
    }
    let of = |pools: &[MachineConfigPool], roles: &[&str]| {
        let labels = roles.iter().map(|role| (format!("{NODE_ROLE_PREFIX}{role}"), String::new()));
        pool_of(&labels.collect(), pools).map(|pool| pool.map_or("", |pool| pool.name()).to_owned())
    };
    assert_eq!(of(&pools, &[]).unwrap(), "worker");
    assert_eq!(of(&pools, &["worker", "infra"]).unwrap(), "infra");
    assert_eq!(of(&pools, &["control-plane", "worker", "infra", "gpu"]).unwrap(), "master");
    assert_eq!(of(&pools, &["infra", "gpu"]), Err(Ambiguous("gpu".into(), "infra".into())));
    assert_eq!(of(&pools[1..], &["control-plane"]).unwrap(), "");
    assert_eq!(pool_of(&[("kubernetes.io/os".into(), "windows".into())].into(), &pools), Ok(None));
    pools[1].annotations_mut().clear();
    assert_eq!(of(&pools, &[]).unwrap(), "");
}
