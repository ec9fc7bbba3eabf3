//! What the routes of a run can do, settled before it starts.

use packetloom_topology::{LinkId, Routes, Topology};

use crate::config::{Paths, Setup};

/// The switches of a cycle that a warning names.
const NAMED: usize = 6;

/// Falls back on minimal paths where there are no detours, and looks for a possible deadlock.
/// Returns the virtual lanes that are needed, and warnings.
pub(super) fn settle(setup: &mut Setup, routes: &Routes) -> (u8, Vec<String>) {
    let mut warnings = Vec::new();
    if setup.routing.paths != Paths::Minimal && !routes.has_detours() {
        setup.routing.paths = Paths::Minimal;
        warnings.push("this fabric has no detours, so `routing.paths` is taken as minimal".into());
    }
    let detours = setup.routing.paths != Paths::Minimal;
    if setup.checks_routes && setup.switch.flow_control.is_lossless() && !routes.is_as_designed() {
        if routes.is_quick_to_check() {
            let cycle = routes.dependency_cycle(detours);
            warnings.extend(cycle.map(|cycle| describe(&setup.topology, &cycle)));
        } else {
            warnings
                .push("this fabric is too large for its routes to be checked for deadlock".into());
        }
    }
    (routes.lanes() << u8::from(detours), warnings)
}

fn describe(topology: &Topology, cycle: &[LinkId]) -> String {
    let names = cycle.iter().take(NAMED).map(|&link| topology.name(topology.link(link).peer));
    let more = if cycle.len() > NAMED { " and on" } else { "" };
    format!(
        "a lossless run can deadlock on these routes: buffers can wait for each other in a circle \
         of {} links, through {}{more}",
        cycle.len(),
        names.collect::<Vec<_>>().join(", "),
    )
}
