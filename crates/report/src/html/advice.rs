//! The page of where one more job should go.

use super::Result;
use super::loads::bars;
use super::page::Page;
use super::setup::{self, Setup};
use super::stored::Stored;
use crate::{Advice, Choice, Neighbour, human};

pub(super) fn page(stored: &Stored<'_>) -> Result<Page> {
    let advice: Advice = stored.summary()?;
    let (best, gpus) = (&advice.best, human::counted(advice.gpus.into(), "GPU"));
    let [racks, neighbours] =
        [(best.racks.into(), "rack"), (best.neighbours.len() as u64, "running job")]
            .map(|(count, noun)| human::counted(count, noun));
    let findings = [
        format!("Its hosts are {}.", best.hostlist),
        format!(
            "It takes {:.3}× its ideal time, and shares links with {neighbours}.",
            best.slowdown
        ),
    ];
    let mut page = Page::new("placement", &format!("A place for {gpus}, in {racks}"), &findings);
    let jobs = advice.traffic.iter().map(|class| format!("assumed traffic {class}")).collect();
    let facts = Setup::read(stored)?.of_cluster(jobs, Some(advice.policy.clone()));
    let making = [setup::level(&advice.fidelity), setup::version(&advice.version, None)];
    page.open_with(facts.into_iter().chain(making), None);
    page.list("warnings", &advice.warnings);

    let choices = Vec::from_iter([best].into_iter().chain(&advice.alternatives));
    let lost = choices.iter().map(|it| (it.hostlist.clone(), it.gpus_lost)).collect();
    page.figures("Choices", bars("GPUs lost", "To the network, the neighbours' included.", lost));
    let row = |it: &&Choice| {
        let [slowdown, lost] = [it.slowdown, it.gpus_lost].map(|value| format!("{value:.3}"));
        vec![
            it.racks.to_string(),
            slowdown,
            it.neighbours.len().to_string(),
            lost,
            it.hostlist.clone(),
        ]
    };
    page.table(
        &["racks", "slowdown", "neighbours", "GPUs lost", "hosts"],
        &Vec::from_iter(choices.iter().map(row)),
    );
    if !best.neighbours.is_empty() {
        page.heading("Neighbours");
        let row = |it: &Neighbour| {
            let [before, after] =
                [it.slowdown_before, it.slowdown_after].map(|value| format!("{value:.3}"));
            vec![it.name.clone(), it.gpus.to_string(), before, after]
        };
        page.table(
            &["job", "GPUs", "slowdown before", "after"],
            &Vec::from_iter(best.neighbours.iter().map(row)),
        );
    }
    Ok(page)
}
