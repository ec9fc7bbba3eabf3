//! The models that come with Packetloom. They are added as a user's own would be.

use packetloom_aggregation::{Atp, Sharp, Switchml};
use packetloom_collectives::algorithms;
use packetloom_fabric::{balance, congestion, switch};
use packetloom_placement::policies;
use packetloom_topology::kinds;

use super::Registry;

pub(super) fn add_to(registry: Registry) -> Registry {
    registry
        .with_topology::<kinds::Star>("star")
        .with_topology::<kinds::LeafSpine>("leaf-spine")
        .with_topology::<kinds::FatTree>("fat-tree")
        .with_topology::<kinds::Rail>("rail")
        .with_topology::<kinds::Zettafly>("zettafly")
        .with_topology::<kinds::Dragonfly>("dragonfly")
        .with_topology::<kinds::DragonflyPlus>("dragonfly-plus")
        .with_topology::<kinds::SlimFly>("slimfly")
        .with_topology::<kinds::HyperX>("hyperx")
        .with_topology::<kinds::Torus>("torus")
        .with_switch::<switch::SharedBuffer>("shared-buffer")
        .with_switch::<switch::InputQueued>("input-queued")
        .with_congestion_control::<congestion::LineRate>("none")
        .with_congestion_control::<congestion::Dcqcn>("dcqcn")
        .with_congestion_control::<congestion::DcqcnNs3>("dcqcn-ns3")
        .with_congestion_control::<congestion::Hpcc>("hpcc")
        .with_congestion_control::<congestion::Timely>("timely")
        .with_congestion_control::<congestion::Dctcp>("dctcp")
        .with_congestion_control::<congestion::Swift>("swift")
        .with_congestion_control::<congestion::Nscc>("nscc")
        .with_balancer::<balance::Ecmp>("ecmp")
        .with_balancer::<balance::Spray>("spray")
        .with_balancer::<balance::PathSet>("path-set")
        .with_balancer::<balance::Flowlet>("flowlet")
        .with_balancer::<balance::Adaptive>("adaptive")
        .with_balancer::<crate::cluster::OptimalBalance>("optimal")
        .with_algorithm::<algorithms::Auto>("auto")
        .with_algorithm::<algorithms::Ring>("ring")
        .with_algorithm::<algorithms::Tree>("tree")
        .with_algorithm::<algorithms::Nvls>("nvls")
        .with_algorithm::<algorithms::Pat>("pat")
        .with_algorithm::<algorithms::HalvingDoubling>("halving-doubling")
        .with_algorithm::<algorithms::Direct>("direct")
        .with_algorithm::<algorithms::Hierarchical>("hierarchical")
        .with_algorithm::<algorithms::InNetwork>("in-network")
        .with_placement::<policies::FirstFit>("first-fit")
        .with_placement::<policies::RandomFit>("random")
        .with_placement::<policies::Spread>("spread")
        .with_placement::<policies::AcrossSites>("across-sites")
        .with_placement::<policies::SlurmTree>("slurm-tree")
        .with_placement::<policies::SlurmBlock>("slurm-block")
        .with_placement::<policies::TorBinPack>("torbinpack")
        .with_placement::<policies::LeastSlowdown>("least-slowdown")
        .with_placement::<policies::Dps>("dps")
        .with_placement::<policies::Optimal>("optimal")
        .with_placement::<policies::AsLogged>("as-logged")
        .with_aggregation::<Sharp>("sharp")
        .with_aggregation::<Switchml>("switchml")
        .with_aggregation::<Atp>("atp")
        .with_supervisor::<crate::scenario::MccsFactory>("mccs")
        .with_preset("infiniband", include_str!("../../presets/infiniband.toml"))
        .with_preset("roce", include_str!("../../presets/roce.toml"))
        .with_preset("ultra-ethernet", include_str!("../../presets/ultra-ethernet.toml"))
        .with_preset("mrc", include_str!("../../presets/mrc.toml"))
}
