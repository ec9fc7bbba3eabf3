//! Finding, before a run, the flows that no order of events would ever start.

use super::groups::Groups;
use super::{Flow, FlowError, FlowIndex, Trigger};

/// The most triggers of a cycle that a message lists.
const LISTED: usize = 8;

pub(super) fn check(list: &FlowIndex) -> Result<(), FlowError> {
    if list.triggers.is_empty() {
        return Ok(());
    }
    let progress = Progress::exhaust(list);
    match progress.started.iter().position(|started| !started) {
        Some(row) => Err(progress.diagnose(list, row as u32)),
        None => Ok(()),
    }
}

/// What has happened once every flow that can start has ended.
struct Progress {
    started: Vec<bool>,
    activations: Vec<u32>,
}

impl Progress {
    fn exhaust(list: &FlowIndex) -> Self {
        let mut started = vec![false; list.flows.len()];
        let mut activations = vec![0; list.triggers.len()];
        let rows = 0..list.flows.len() as u32;
        let mut ready: Vec<u32> = rows.filter(|&row| list.flow(row).trigger().is_none()).collect();
        while let Some(row) = ready.pop() {
            started[row as usize] = true;
            let flow = list.flow(row);
            for trigger in flow.activates().filter(|_| flow.bytes != Flow::ENDLESS) {
                activations[trigger as usize] += 1;
                let (nth, waiting) = (activations[trigger as usize], list.waiting.get(trigger));
                match list.triggers[trigger as usize] {
                    Trigger::Barrier { count, .. } if nth == count => ready.extend(waiting),
                    Trigger::Barrier { .. } => {}
                    Trigger::Multishot { .. } => ready.extend(waiting.get(nth as usize - 1)),
                }
            }
        }
        Self { started, activations }
    }

    /// Follows what `row` waits for, to a trigger that is short of activations or to a cycle.
    fn diagnose(&self, list: &FlowIndex, mut row: u32) -> FlowError {
        let blocked = list.flows.iter().zip(0..).filter(|&(_, row)| !self.started[row as usize]);
        let blocked = blocked.flat_map(|(flow, row)| flow.activates().map(move |t| (t, row)));
        let blocked_activators = Groups::new(list.triggers.len(), blocked);
        let (mut path, mut place) = (Vec::new(), vec![None; list.triggers.len()]);
        let message = loop {
            let trigger = list.flow(row).trigger().expect("a timed flow always starts");
            if let Some(start) = place[trigger as usize].replace(path.len()) {
                break cycle(&path[start..]);
            }
            path.push(list.triggers[trigger as usize].id());
            match blocked_activators.get(trigger).first() {
                Some(&activator) => row = activator,
                None => break self.shortfall(list, trigger, row),
            }
        };
        FlowError { flow: row as usize, message }
    }

    fn shortfall(&self, list: &FlowIndex, index: u32, row: u32) -> String {
        let trigger = list.triggers[index as usize];
        let needed = match trigger {
            Trigger::Barrier { count, .. } => count as usize,
            Trigger::Multishot { .. } => list.waiting.get(index).partition_point(|&r| r <= row),
        };
        format!(
            "this flow can never start: it waits for activation {needed} of trigger {}, and flows \
             that end give it {}",
            trigger.id(),
            self.activations[index as usize],
        )
    }
}

fn cycle(ids: &[u64]) -> String {
    let mut names: Vec<String> = ids.iter().take(LISTED).map(u64::to_string).collect();
    if ids.len() > LISTED {
        names.push(format!("{} more", ids.len() - LISTED));
    }
    format!(
        "this flow can never start: its trigger is in a cycle, where each waits for the next: {} -> {}",
        names.join(" -> "),
        ids[0],
    )
}
