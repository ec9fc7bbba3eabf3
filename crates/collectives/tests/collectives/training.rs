//! Training jobs against the closed forms of each kind of parallelism.

use packetloom_collectives::Activity;
use packetloom_collectives::training::{Preset, Training};
use packetloom_units::{Bytes, Time};

use crate::network::{Network, Outcome};

/// Of the small model: 128 tokens of 256 values.
const ACTIVATION: u64 = 128 * 256 * 2;
const ATTENTION: u64 = 4 * 256 * 256 * 2;
const FEED_FORWARD: u64 = 2 * 256 * 1024 * 2;
const EMBEDDING: u64 = 512 * 256 * 2;
const WEIGHTS: u64 = 4 * (ATTENTION + FEED_FORWARD) + 2 * EMBEDDING;

fn small(change: impl FnOnce(&mut Training)) -> Training {
    let mut training = Training::default();
    training.model = Preset::Gpt3_175b;
    (training.layers, training.hidden, training.ffn) = (Some(4), Some(256), Some(1024));
    (training.heads, training.vocabulary, training.sequence) = (Some(8), Some(512), Some(128));
    (training.forward, training.bucket) = (Some(Time::from_ms(1)), Bytes::from_mib(1));
    change(&mut training);
    training
}

fn run(network: Network, change: impl FnOnce(&mut Training)) -> Outcome {
    let outcome = network.run_schedule(&small(change).schedule(None).unwrap());
    outcome.completed();
    outcome
}

#[test]
fn presets_have_their_published_sizes() {
    use Preset::*;
    for (model, billions) in
        [(Gpt3_175b, 175.2), (Llama3_8b, 8.0), (Llama3_70b, 70.6), (Mixtral8x7b, 46.7)]
    {
        let mut training = Training::default();
        training.model = model;
        assert_eq!((training.parameters() as f64 / 1e8).round() / 10.0, billions);
    }
}

#[test]
fn four_stages_and_eight_microbatches_take_33_ms_and_48_messages() {
    let outcome = run(Network::FREE, |job| (job.pp, job.microbatches) = (4, Some(8)));
    assert_eq!((outcome.sent().count(), outcome.finish), (48, Time::from_ms(33)));
    assert_eq!(outcome.spent[&Activity::Compute], Time::from_ms(4 * 24));
    // Stage `s` waits for 9 ms, less the `2s` ms by which it finishes before the first.
    assert_eq!(outcome.spent[&Activity::Pipeline], Time::from_ms(9 + 7 + 5 + 3));
}

#[test]
fn compute_is_six_operations_a_weight_and_token_plus_attention() {
    let outcome = run(Network::FREE, |job| job.forward = None);
    let forward = 128 * (WEIGHTS - EMBEDDING + 4 * 4 * 128 * 256);
    assert_eq!(outcome.finish, Time::from_secs_f64(forward as f64 / 500e12) * 3);
}

#[test]
fn tensor_parallelism_sends_the_same_with_and_without_sequence_parallelism() {
    for is_split in [false, true] {
        let outcome = run(Network::USUAL, |job| (job.tp, job.sequence_parallel) = (4, is_split));
        assert_eq!(outcome.bytes_from(0), 2 * (2 * 4 + 2) * ACTIVATION * 2 * 3 / 4);
        assert_eq!(
            Vec::from_iter(outcome.spent.into_keys()),
            [Activity::Compute, Activity::Tensor]
        );
    }
}

#[test]
fn each_zero_stage_has_its_volume() {
    for (zero, passes) in [(0, 2), (1, 2), (2, 1 + 5), (3, 3 * 5)] {
        let change =
            |job: &mut Training| (job.dp, job.microbatches, job.zero) = (Some(2), Some(5), zero);
        assert_eq!(run(Network::USUAL, change).bytes_from(1), passes * WEIGHTS / 2, "{zero}");
    }
}

#[test]
fn overlap_hides_all_but_the_last_bucket() {
    let exposed = |overlap| {
        let outcome = run(Network::USUAL, |job| (job.dp, job.overlap) = (Some(2), overlap));
        assert_eq!(outcome.spent.values().copied().sum::<Time>(), outcome.finish * 2);
        outcome.spent[&Activity::Data] / 2
    };
    let sending = |bytes| Network::USUAL.rate.time_to_send(Bytes::new(bytes));
    assert_eq!(exposed(true), sending(EMBEDDING + ATTENTION + FEED_FORWARD) + Time::from_us(2));
    assert!(exposed(false) > sending(WEIGHTS));
}

#[test]
fn experts_exchange_tokens_and_reduce_only_with_their_copies() {
    let outcome = run(Network::USUAL, |job| {
        (job.experts, job.top_k, job.ep, job.dp) = (Some(4), Some(2), 4, Some(4));
    });
    let tokens = 4 * 4 * 2 * ACTIVATION * 3 / 4;
    assert_eq!(outcome.bytes_from(0), tokens + (4 * ATTENTION + 2 * EMBEDDING) * 2 * 3 / 4);
}

#[test]
fn every_mix_of_parallelism_finishes_under_random_delays() {
    for mix in 0..64 {
        let network = Network { jitter: Time::from_ms(1), seed: mix.into(), ..Network::USUAL };
        let outcome = run(network, |job| {
            (job.tp, job.pp, job.ep) = (1 + mix % 2, 1 + mix / 2 % 2 * 2, 1 + mix / 4 % 2);
            (job.zero, job.overlap) = ((mix / 8 % 4) as u8, mix < 32);
            (job.dp, job.experts, job.expert_skew) = (Some(4), Some(2), 1.0);
            job.microbatches = Some(1 + mix % 5);
        });
        assert!(outcome.finish > Time::from_ms(3));
    }
}

#[test]
fn a_split_that_does_not_fit_is_refused() {
    let error =
        |gpus, change: fn(&mut Training)| small(change).schedule(gpus).unwrap_err().to_string();
    assert_eq!(
        error(Some(12), |job| job.tp = 8),
        "tp × pp × dp is 8 × 1 × 1 = 8, but the job has 12 GPUs"
    );
    assert_eq!(error(None, |job| job.pp = 5), "pp (5) cannot exceed the 4 layers");
    assert_eq!(error(None, |job| job.tp = 0), "tp must be at least 1");
    assert_eq!(error(None, |job| job.ep = 2), "ep (2) must divide experts (1)");
}
