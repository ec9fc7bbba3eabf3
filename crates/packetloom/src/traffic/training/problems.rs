//! What is wrong with a training job that can be simulated all the same. Each is a phrase that
//! follows the job's name.

use packetloom_collectives::training::{
    Dispatch, Iteration, Precision, Recompute, Training, Transformer,
};
use packetloom_report::human;
use packetloom_units::Time;

pub(super) fn of(training: &Training, gpus: u32) -> Option<Vec<String>> {
    let (iteration, model) = (training.iteration(Some(gpus)).ok()?, training.transformer().ok()?);
    let uneven_heads = training.kv_heads.filter(|&it| !model.heads.is_multiple_of(it)).map(|it| {
        format!("has {} `heads`, which its {it} `kv_heads` cannot share evenly", model.heads)
    });
    let problems =
        [memory(training, &model, &iteration), above_peak(training, &iteration), uneven_heads];
    Some(problems.into_iter().flatten().chain(idle_keys(training, &model)).collect())
}

fn memory(training: &Training, model: &Transformer, iteration: &Iteration) -> Option<String> {
    let [needed, held] = [iteration.memory, iteration.capacity].map(|it| human::bytes(it.get()));
    let remedies = named([
        ("ep", model.has_experts() && training.ep < model.experts),
        ("tp", training.tp < model.heads),
        ("pp", training.pp < model.layers),
        ("cp", true),
        ("zero", training.zero < 3),
        ("recompute", training.recompute != Recompute::Full),
    ]);
    (iteration.memory > iteration.capacity).then(|| {
        format!(
            "does not fit in memory: it needs about {needed} on a GPU that has {held}; try more of {}",
            remedies.join(", ")
        )
    })
}

fn above_peak(training: &Training, iteration: &Iteration) -> Option<String> {
    let sheet = training.gpu.data_sheet();
    let peak = sheet.fp8_flops.filter(|_| training.precision == Precision::Fp8);
    let peak = peak.unwrap_or(sheet.bf16_flops);
    let (key, is_faster) = match (training.forward, training.gpu_flops) {
        (Some(forward), _) => {
            let passes =
                forward.saturating_add(training.backward.unwrap_or(forward.saturating_mul(2)));
            let computing = passes.saturating_mul(iteration.microbatches.into());
            // No compute at all is how one asks for the communication alone.
            let least = iteration.at_peak.scaled(sheet.bf16_flops / peak);
            ("forward", computing > Time::ZERO && computing < least)
        }
        (_, Some(flops)) => ("gpu_flops", flops.time_for(peak) < Time::from_secs_f64(1.0)),
        _ => return None,
    };
    is_faster.then(|| {
        let tflops = peak / 1e12;
        format!("computes faster by its `{key}` than `server.gpu` can, at {tflops} TFLOPS")
    })
}

fn idle_keys(training: &Training, model: &Transformer) -> impl Iterator<Item = String> {
    let is_limited = training.node_limit > Some(0);
    let for_experts = [
        ("ep", training.ep > 1),
        ("expert_ffn", training.expert_ffn.is_some()),
        ("shared_experts", training.shared_experts > Some(0)),
        ("node_limit", is_limited),
        ("dispatch", training.dispatch.is_some()),
        ("expert_skew", training.expert_skew > 0.0),
    ];
    let experts = match model.has_experts() {
        false if model.experts > 1 => {
            (named(for_experts), "`dense_layers` and `experts_every` leave no layer with experts")
        }
        false => (named(for_experts), "its model has no experts"),
        true => (
            named([("node_limit", is_limited && training.dispatch == Some(Dispatch::Alltoall))]),
            "an all-to-all sends a token to each of its experts anyway",
        ),
    };
    let overlap = named([("tp_overlap", training.tp_overlap && !training.sequence_parallel)]);
    let idle = [experts, (overlap, "that needs `sequence_parallel`")].into_iter();
    idle.filter(|(keys, _)| !keys.is_empty())
        .map(|(keys, why)| format!("makes no use of {}: {why}", keys.join(", ")))
}

/// The keys that apply, in backquotes.
fn named<const N: usize>(keys: [(&str, bool); N]) -> Vec<String> {
    keys.into_iter().filter(|&(_, applies)| applies).map(|(key, _)| format!("`{key}`")).collect()
}
