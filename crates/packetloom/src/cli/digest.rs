//! One number for all that decides a run, so that processes can tell that they make the same one.

use packetloom_report::Digest;

use crate::Scenario;

/// Files count by their content, as each machine may keep its copy in another place.
pub(super) fn of(scenario: &Scenario, options: &[bool]) -> u64 {
    let options = Vec::from_iter(options.iter().map(|&option| u8::from(option)));
    scenario.digest(Digest::default().and(&options)).unwrap_or_default().get()
}
