//! Job logs and their replay, through the public API.

mod acme;
mod backfill;
#[expect(dead_code, reason = "shared with other crates")]
#[path = "../../../flow/tests/flow/fixtures.rs"]
mod fixtures;
mod replay;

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
