use packetloom_topology::facts::Facts;
use packetloom_topology::kinds::*;
use packetloom_topology::{Attach, TopologyModel};

use crate::{build, build_with, with};

fn facts(model: &dyn TopologyModel) -> Facts {
    Facts::of(&build(model))
}

#[test]
fn bisection_is_that_of_the_textbooks() {
    let links = |model: &dyn TopologyModel| facts(model).bisection_gbps / 400.0;
    assert_eq!(links(&Star::new(8)), 4.0);
    assert_eq!(links(&FatTree::new(8)), 64.0);
    assert_eq!(links(&LeafSpine::new(16, 4, 16)), 32.0);
    assert_eq!(links(&Torus::new(&[8, 4], 4)), 8.0);
    assert_eq!(links(&Torus::new(&[4, 8], 4)), 8.0);
    assert_eq!(links(&HyperX::new(&[4, 8], 8)), 32.0);
    // Two regions face two, and each pair shares three routers with three links a side.
    assert_eq!(links(&Zettafly::new(6, 4)), 4.0 * 3.0 * 3.0);
    assert_eq!(facts(&LeafSpine::new(16, 4, 16)).bisection_ratio, 0.25);
    assert_eq!(facts(&Star::new(1)).bisection_ratio, 0.0);
}

#[test]
fn oversubscription_is_given_for_each_tier_below_the_top() {
    let ratios = |model: &dyn TopologyModel| -> Vec<_> {
        facts(model).tiers.iter().map(|tier| tier.oversubscription).collect()
    };
    assert_eq!(
        ratios(&with(FatTree::new(8), |m| m.oversubscription = 2.0)),
        [Some(2.0), Some(1.0), None]
    );
    assert_eq!(
        ratios(&with(FatTree::new(8), |m| m.core_oversubscription = 4.0)),
        [Some(1.0), Some(4.0), None]
    );
    assert_eq!(ratios(&with(Zettafly::new(8, 5), |m| m.taper = 4.0)), [Some(1.0), Some(4.0), None]);
}

#[test]
fn the_largest_non_blocking_region_is_the_largest_full_clos() {
    let nics = |model: &dyn TopologyModel| facts(model).non_blocking_nics;
    assert_eq!(nics(&FatTree::new(8)), 128);
    assert_eq!(nics(&LeafSpine::new(16, 4, 16)), 16);
    assert_eq!(nics(&Zettafly::new(8, 2)), 128);
    assert_eq!(nics(&Zettafly::new(8, 5)), 64);
    assert_eq!(nics(&Zettafly::new(8, 4)), 16);
    assert_eq!(nics(&DragonflyPlus::new(8)), 16);
    assert_eq!(nics(&with(Rail::new(40, 8), |rail| rail.planes = 2)), 40);
}

#[test]
fn pods_grow_until_their_spines_split_seven_to_one() {
    let model = with(Rail::new(4 * 224, 64), |rail| rail.core_oversubscription = 7.0);
    let topology = build_with(&model, 8, Attach::Rail);
    let Facts { tiers, bisection_ratio, .. } = Facts::of(&topology);
    assert_eq!((tiers[1].ports, tiers[1].oversubscription), (64, Some(7.0)));
    assert_eq!(topology.domains().levels()[2].count(), 4);
    assert!((bisection_ratio - 1.0 / 7.0).abs() < 1e-9);

    let impossible = with(FatTree::new(8), |tree| tree.core_oversubscription = 5.5);
    let error = impossible.build(&Default::default()).unwrap_err();
    assert!(error.message.ends_with("are 5 and 6"), "{error}");
}

#[test]
fn rail_only_is_one_network_a_rail() {
    let model = with(Rail::new(16, 8), |rail| rail.rail_only = true);
    let facts = Facts::of(&build_with(&model, 4, Attach::Rail));
    assert_eq!((facts.networks, facts.non_blocking_nics, facts.bisection_ratio), (4, 16, 1.0));
}
