//! Placement policies and MCCS, through the public API.

#[path = "../../../flow/tests/flow/fixtures.rs"]
mod fixtures;
mod mccs;
mod optimal;
mod policies;
mod slurm;

use packetloom_placement::PlacementModel;
use packetloom_placement::policies::*;

use fixtures::*;

fn online_policies() -> Vec<Box<dyn PlacementModel>> {
    vec![
        Box::new(FirstFit::default()),
        Box::new(RandomFit::default()),
        Box::new(Spread::default()),
        Box::new(SlurmTree::default()),
        Box::new(SlurmBlock::default()),
        Box::new(TorBinPack::default()),
        Box::new(Dps::default()),
    ]
}
