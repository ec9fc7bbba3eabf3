//! The policies that place jobs as they come, which the tests of `replay` use too.

use packetloom_placement::PlacementModel;
use packetloom_placement::policies::*;

pub fn online_policies() -> Vec<Box<dyn PlacementModel>> {
    vec![
        Box::new(FirstFit::default()),
        Box::new(RandomFit::default()),
        Box::new(Spread::default()),
        Box::new(SlurmTree::default()),
        Box::new(SlurmBlock::default()),
        Box::new(TorBinPack::default()),
        Box::new(Dps::default()),
        Box::new(LeastSlowdown::default()),
    ]
}
