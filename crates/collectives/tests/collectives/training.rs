//! Training jobs against the closed forms of each kind of parallelism.

use packetloom_collectives::Activity;
use packetloom_collectives::training::{Preset, Training};
use packetloom_units::{Bytes, Rate, Time};

use crate::network::{Network, Outcome, Record};

/// Of the small model: 128 tokens of 256 values.
const ACTIVATION: u64 = 128 * 256 * 2;
const ATTENTION: u64 = 4 * 256 * 256 * 2;
const FEED_FORWARD: u64 = 2 * 256 * 1024 * 2;
const EMBEDDING: u64 = 512 * 256 * 2;
const WEIGHTS: u64 = 4 * (ATTENTION + FEED_FORWARD) + 2 * EMBEDDING;
/// Three allreduces of 32 bits a token, over four ranks.
const LOSS: u64 = 3 * 128 * 4 * 2 * 3 / 4;

fn small(change: impl FnOnce(&mut Training)) -> Training {
    let mut training = Training::default();
    training.model = Preset::Gpt3_175b;
    (training.layers, training.hidden, training.ffn) = (Some(4), Some(256), Some(1024));
    (training.heads, training.vocabulary, training.sequence) = (Some(8), Some(512), Some(128));
    (training.forward, training.bucket) = (Some(Time::from_ms(1)), Some(Bytes::from_mib(2)));
    training.tied = Some(false);
    change(&mut training);
    training
}

fn run(network: Network, change: impl FnOnce(&mut Training)) -> Outcome {
    let outcome = network.run_schedule(&small(change).schedule(None).unwrap());
    outcome.completed();
    outcome
}

fn sending(bytes: u64) -> Time {
    Network::USUAL.rate.time_to_send(Bytes::new(bytes))
}

#[test]
fn presets_have_their_published_sizes() {
    use Preset::*;
    for (model, billions) in
        [(Gpt3_175b, 174.6), (Llama3_8b, 8.0), (Llama3_70b, 70.6), (Mixtral8x7b, 46.7)]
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
fn tensor_parallelism_sends_what_megatron_sends() {
    // In allgathers, of which an allreduce is two: each layer's, the embedding's and the output's.
    for (is_split, gathers) in [(true, 4 * 10 + 2 + 3), (false, 2 * (4 * 4 + 1 + 1))] {
        let outcome = run(Network::USUAL, |job| (job.tp, job.sequence_parallel) = (4, is_split));
        assert_eq!(outcome.bytes_from(0), gathers * ACTIVATION * 3 / 4 + LOSS);
        assert_eq!(
            Vec::from_iter(outcome.spent.into_keys()),
            [Activity::Compute, Activity::Tensor]
        );
    }
}

#[test]
fn the_backward_pass_hides_the_collectives_of_each_first_matrix() {
    let network = Network { rate: Rate::MAX, ..Network::USUAL };
    // Between two ranks an allgather is one hop, and an allreduce two.
    for (is_split, hops) in [(true, 8 * 3 + 2 + 1), (false, 2 * (8 + 1))] {
        let outcome = run(network, |job| (job.tp, job.sequence_parallel) = (2, is_split));
        assert_eq!(outcome.finish, Time::from_ms(3) + network.latency * (hops + 3 * 2));
    }
}

#[test]
fn a_stage_passes_on_what_each_of_its_ranks_holds_and_waits_until_it_has() {
    for (is_split, size) in [(true, ACTIVATION / 2), (false, ACTIVATION)] {
        let outcome = run(Network::USUAL, |job| {
            (job.tp, job.pp, job.microbatches, job.sequence_parallel) = (2, 2, Some(1), is_split);
        });
        let passed = outcome.sent().filter(|message| message.slot.is_none());
        assert_eq!(Vec::from_iter(passed.map(|message| message.bytes.get())), [size; 4]);
        let gathers = if is_split { 4 * 5 + 2 } else { 2 * (4 * 2 + 1) };
        assert_eq!(outcome.bytes_from(0), gathers * ACTIVATION / 2 + size);
    }
    let outcome = run(Network::USUAL, |job| (job.pp, job.microbatch_size) = (2, 100));
    let mut sends = outcome.log.iter().filter_map(|(time, record)| match record {
        Record::Sent(message) if message.src == 0 => Some(*time),
        _ => None,
    });
    let transfer = sending(100 * ACTIVATION) + Network::USUAL.latency * 2;
    assert_eq!(sends.nth(1), Some(Time::from_ms(2) + transfer));
}

#[test]
fn each_zero_stage_has_its_volume() {
    for (zero, gathers, scatters) in [(0, 0, 2), (1, 1, 1), (2, 1, 5), (3, 2 * 5, 5)] {
        for (is_wide, width) in [(true, 2), (false, 1)] {
            let outcome = run(Network::USUAL, |job| {
                (job.dp, job.microbatches, job.zero) = (Some(2), Some(5), zero);
                job.fp32_gradients = is_wide;
            });
            assert_eq!(outcome.bytes_from(1), (gathers + scatters * width) * WEIGHTS / 2, "{zero}");
        }
    }
}

#[test]
fn a_tied_embedding_is_reduced_once_in_a_stage_and_then_between_the_two_ends() {
    let alone = run(Network::USUAL, |job| (job.dp, job.tied) = (Some(2), None));
    assert_eq!(alone.bytes_from(0), 2 * (WEIGHTS - EMBEDDING));
    let piped =
        run(Network::USUAL, |job| (job.pp, job.tied, job.vocabulary) = (4, None, Some(400)));
    let to_last = piped.sent().filter(|message| (message.src, message.dst) == (0, 3));
    // The vocabulary is padded to 512.
    assert_eq!(to_last.map(|message| message.bytes.get()).sum::<u64>(), 2 * EMBEDDING);
}

#[test]
fn overlap_hides_all_but_the_last_bucket() {
    let exposed = |overlap| {
        let outcome = run(Network::USUAL, |job| {
            (job.dp, job.overlap, job.bucket) = (Some(2), overlap, Some(Bytes::from_mib(3)));
        });
        assert_eq!(outcome.spent.values().copied().sum::<Time>(), outcome.finish * 2);
        outcome.spent[&Activity::Data] / 2
    };
    // The first layer's bucket is full just before the embedding, which takes no time.
    let last = 2 * (EMBEDDING + ATTENTION + FEED_FORWARD);
    assert!((sending(last)..sending(last) + Time::from_us(10)).contains(&exposed(true)));
    assert!(exposed(false) > sending(2 * WEIGHTS));
}

#[test]
fn only_the_first_stage_has_several_buckets() {
    let reductions = |change: fn(&mut Training)| {
        let mut training =
            small(|job| (job.dp, job.pp, job.bucket) = (Some(2), 2, Some(Bytes::ZERO)));
        change(&mut training);
        training.schedule(None).unwrap().counts().collectives / 2
    };
    assert_eq!(reductions(|_| ()), 5 + 1);
    assert_eq!(reductions(|job| job.overlap = false), 1 + 1);
    assert_eq!(reductions(|job| job.bucket = None), 1 + 1);
}

#[test]
fn experts_exchange_tokens_and_reduce_only_with_their_copies() {
    let outcome = run(Network::USUAL, |job| {
        (job.experts, job.top_k, job.ep, job.dp) = (Some(4), Some(2), 4, Some(4));
    });
    let tokens = 4 * 4 * 2 * ACTIVATION * 3 / 4;
    assert_eq!(outcome.bytes_from(0), tokens + 2 * (4 * ATTENTION + 2 * EMBEDDING) * 2 * 3 / 4);
}

#[test]
fn every_mix_of_parallelism_finishes_under_random_delays() {
    for mix in 0..64 {
        let network = Network { jitter: Time::from_ms(1), seed: mix.into(), ..Network::USUAL };
        let outcome = run(network, |job| {
            (job.tp, job.pp, job.ep) = (1 + mix % 2, 1 + mix / 2 % 2 * 2, 1 + mix / 4 % 2);
            (job.zero, job.overlap) = ((mix / 8 % 4) as u8, mix < 32);
            (job.dp, job.experts, job.expert_skew) = (Some(4), Some(2), 1.0);
            (job.microbatches, job.tied) = (Some(1 + mix % 5), Some(mix % 3 == 0));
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
