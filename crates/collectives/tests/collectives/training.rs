//! Training jobs against the closed forms of each kind of parallelism.

use packetloom_collectives::training::{
    Dispatch, Efficiency, Flops, PipelineSchedule, Precision, Preset, Recompute, Training,
};
use packetloom_collectives::{Activity, Gpu};
use packetloom_units::{Bytes, Purpose, Random, Rate, Time};

use crate::network::{Network, Outcome, Record};

/// Of the small model: 128 tokens of 256 values.
const ACTIVATION: u64 = 128 * 256 * 2;
const ATTENTION: u64 = 4 * 256 * 256 * 2;
const FEED_FORWARD: u64 = 2 * 256 * 1024 * 2;
const EMBEDDING: u64 = 512 * 256 * 2;
const WEIGHTS: u64 = 4 * (ATTENTION + FEED_FORWARD) + 2 * EMBEDDING;
/// Three allreduces of 32 bits a token, over four ranks.
const LOSS: u64 = 3 * 128 * 4 * 2 * 3 / 4;
const DUALPIPE: PipelineSchedule = PipelineSchedule::Dualpipe;

fn small(change: impl FnOnce(&mut Training)) -> Training {
    let mut training = Training::default();
    training.model = Preset::Gpt3_175b.into();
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
    let dense = [(Gpt3_175b, 174.6), (Llama3_8b, 8.0), (Llama3_70b, 70.6), (Llama3_405b, 405.8)];
    for (model, billions) in dense.into_iter().chain([(Mixtral8x7b, 46.7), (DeepseekV3, 670.9)]) {
        assert_eq!((model.transformer().parameters() as f64 / 1e8).round() / 10.0, billions);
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
    let outcome = run(Network::FREE, |job| {
        (job.forward, job.gpu_flops) = (None, Some(Flops::from_tera(500)))
    });
    let forward = 128 * (WEIGHTS - EMBEDDING + 4 * 4 * 128 * 256);
    assert_eq!(outcome.finish, Time::from_secs_f64(3.0 * forward as f64 / 500e12));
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
        "the job has 12 GPUs, which is no multiple of tp × pp (8 × 1)"
    );
    assert_eq!(
        error(Some(12), |job| (job.tp, job.dp) = (8, Some(1))),
        "tp × pp × dp is 8 × 1 × 1 = 8, but the job has 12 GPUs"
    );
    assert!(error(None, |job| job.sequence = Some(u32::MAX)).contains("above the limit of 64 TiB"));
    assert_eq!(error(None, |job| job.pp = 5), "pp (5) cannot exceed the 4 layers");
    assert_eq!(error(None, |job| job.tp = 0), "tp must be at least 1");
    assert_eq!(error(None, |job| job.ep = 2), "ep (2) must divide experts (1)");
    type Change = fn(&mut Training);
    let cases: [(Change, &str); 8] = [
        (|job| (job.pp, job.vpp) = (4, 2), "pp × vpp (4 × 2) cannot exceed"),
        (|job| job.cp = 3, "cp (3) must divide sequence (128)"),
        (|job| (job.dp, job.global_batch) = (Some(4), Some(6)), "must be a multiple of dp"),
        (|job| (job.microbatches, job.global_batch) = (Some(4), Some(6)), "makes 6 microbatches"),
        (|job| job.schedule = DUALPIPE, "an even pp"),
        (|job| (job.schedule, job.pp, job.microbatches) = (DUALPIPE, 4, Some(6)), "2 × pp (8)"),
        (|job| (job.gpu, job.precision) = (Gpu::A100, Precision::Fp8), "A100 has no FP8"),
        (|job| (job.tp, job.cp, job.pp) = (8, 128, u32::MAX), "above the limit"),
    ];
    for (change, words) in cases {
        assert!(error(None, change).contains(words), "{}", error(None, change));
    }
}

#[test]
fn interleaving_divides_the_bubble_and_multiplies_the_messages() {
    for (pp, vpp, microbatches) in [(4, 2, 8), (2, 4, 2), (3, 2, 9), (4, 2, 9), (4, 4, 11)] {
        let outcome = run(Network::FREE, |job| {
            (job.layers, job.pp, job.vpp) = (Some(pp * vpp), pp, vpp);
            job.global_batch = Some(microbatches);
        });
        let turns = u64::from(microbatches * vpp + pp - 1);
        assert_eq!(outcome.finish, Time::from_ms(3) * turns / u64::from(vpp), "{pp} {vpp}");
        assert_eq!(outcome.sent().count() as u32, 2 * microbatches * (pp * vpp - 1));
    }
}

#[test]
fn dualpipe_has_its_published_bubble_and_sums_each_stage_over_both_copies() {
    for (pp, microbatches) in [(2, 4), (4, 8), (8, 20), (6, 30)] {
        let outcome = run(Network::FREE, |job| {
            (job.schedule, job.pp, job.microbatches) = (DUALPIPE, pp, Some(microbatches));
            // Attention is next to nothing, so that the weight gradients are half of the backward pass.
            (job.layers, job.sequence) = (Some(pp), Some(1));
        });
        // (pp / 2 - 1) (F&B + B - 3 W), where F&B is 3 ms, B 2 ms and W 1 ms.
        let expected = f64::from(3 * microbatches + (pp / 2 - 1) * 2);
        let found = 1e3 * outcome.finish.as_secs_f64();
        assert!((found / expected - 1.0).abs() < 1e-3, "{pp}: {found} for {expected}");
    }
    let outcome = run(Network::USUAL, |job| (job.schedule, job.pp) = (DUALPIPE, 2));
    assert_eq!(outcome.bytes_from(0), 4 * ACTIVATION + 2 * WEIGHTS);
}

#[test]
fn dualpipe_hides_the_all_to_alls_that_one_pass_at_a_time_waits_for() {
    let network = Network { rate: Rate::MAX, latency: Time::from_us(50), ..Network::USUAL };
    let [plain, dual] = [PipelineSchedule::OneForwardOneBackward, DUALPIPE].map(|schedule| {
        let outcome = run(network, |job| {
            (job.schedule, job.pp, job.microbatches) = (schedule, 2, Some(40));
            (job.experts, job.ep) = (Some(2), 2);
        });
        outcome.spent[&Activity::Expert]
    });
    assert!(dual < plain / 4, "{dual} and {plain}");
}

#[test]
fn context_parallelism_passes_keys_and_values_round_and_sums_gradients_over_its_ranks() {
    for cp in [2, 4] {
        let outcome = run(Network::USUAL, |job| (job.cp, job.kv_heads) = (cp as u32, Some(8)));
        let held = 2 * ACTIVATION / cp;
        assert_eq!(outcome.bytes_from(0), 4 * 3 * (cp - 1) * held + 4 * WEIGHTS * (cp - 1) / cp);
        assert!(outcome.spent.contains_key(&Activity::Context));
    }
}

#[test]
fn full_recomputation_repeats_each_layers_forward_pass_with_its_collectives() {
    let with = |recompute, network| {
        run(network, |job| {
            (job.tp, job.recompute) = (4, recompute);
            (job.forward, job.gpu_flops) = (None, Some(Flops::from_tera(1)));
        })
    };
    let seconds = |recompute| with(recompute, Network::FREE).finish.as_secs_f64();
    let scores = 4 * 4 * 128 * 256;
    for (recompute, again) in
        [(Recompute::Selective, scores), (Recompute::Full, scores + 4 * (ATTENTION + FEED_FORWARD))]
    {
        let more = seconds(recompute) - seconds(Recompute::None);
        assert!((more * 4e12 / (128 * again) as f64 - 1.0).abs() < 1e-6);
    }
    let sent = |recompute| with(recompute, Network::USUAL).bytes_from(0);
    assert_eq!(sent(Recompute::Full) - sent(Recompute::None), 4 * 4 * ACTIVATION * 3 / 4);
}

#[test]
fn overlapped_tensor_parallelism_waits_only_for_the_embedding_and_the_output() {
    let network = Network { rate: Rate::MAX, ..Network::USUAL };
    let outcome = run(network, |job| (job.tp, job.tp_overlap) = (2, true));
    assert_eq!(outcome.finish, Time::from_ms(3) + network.latency * (2 + 1 + 3 * 2));
}

#[test]
fn a_slow_host_sets_the_pace_and_a_quick_one_changes_nothing() {
    for (each, whole) in [(Time::from_ms(2), 8), (Time::from_us(100), 3)] {
        let outcome = run(Network::FREE, |job| job.host_time = Some(each));
        assert_eq!(outcome.finish, Time::from_ms(whole));
    }
}

#[test]
fn deepep_sends_a_token_once_to_each_server_and_on_its_own_rail() {
    let across = |dispatch, precision| {
        let outcome = run(Network::USUAL, |job| {
            // A token visits every expert, so it needs both servers.
            (job.experts, job.top_k, job.ep) = (Some(16), Some(16), 16);
            (job.dispatch, job.precision) = (Some(dispatch), precision);
        });
        // The rings of the gradients do not leave the server from rank 1.
        let far = outcome.sent().filter(|message| message.src == 1 && message.dst >= 8);
        let far = Vec::from_iter(far);
        (far.iter().all(|it| it.dst == 9), far.iter().map(|it| it.bytes.get()).sum::<u64>())
    };
    assert_eq!(across(Dispatch::Alltoall, Precision::Bf16), (false, 4 * 4 * 8 * ACTIVATION));
    for (precision, there) in
        [(Precision::Bf16, ACTIVATION), (Precision::Fp8, ACTIVATION * 33 / 64)]
    {
        let (is_on_its_rail, bytes) = across(Dispatch::Deepep, precision);
        assert!(is_on_its_rail && bytes.abs_diff(4 * 2 * (there + ACTIVATION)) <= 32, "{bytes}");
    }
}

#[test]
fn a_large_layer_computes_at_the_matrices_share_of_the_peak() {
    for (gpu, precision) in
        [(Gpu::A100, Precision::Bf16), (Gpu::H100, Precision::Fp8), (Gpu::B200, Precision::Bf16)]
    {
        let change = |job: &mut Training| {
            (job.gpu, job.precision, job.forward) = (gpu, precision, None);
            (job.hidden, job.ffn, job.microbatch_size) = (Some(1 << 18), Some(1 << 18), 4096);
        };
        let at_peak = small(change).iteration(None).unwrap().at_peak.as_secs_f64();
        let mfu = at_peak / run(Network::FREE, change).finish.as_secs_f64();
        let Efficiency { matrix, fp8, .. } = Efficiency::of(gpu);
        let limit = if precision == Precision::Fp8 { 2.0 * fp8 } else { matrix };
        assert!((0.97..1.0).contains(&(mfu / limit)), "{gpu:?}: {mfu}");
    }
}

#[test]
fn the_optimiser_steps_after_the_reduction_and_only_through_its_own_shard() {
    let compute = |zero, microbatches| {
        let outcome = run(Network::FREE, |job| {
            (job.dp, job.zero, job.microbatches, job.forward) =
                (Some(4), zero, Some(microbatches), None);
        });
        outcome.finish.as_secs_f64()
    };
    let [whole, shard] = [0, 1].map(|zero| 2.0 * compute(zero, 1) - compute(zero, 2));
    let rate = Efficiency::of(Gpu::H100).memory * 3.35e12;
    assert!((whole * rate / (34 * WEIGHTS / 2) as f64 - 1.0).abs() < 1e-4);
    assert!((whole / shard - 4.0).abs() < 1e-3);
}

#[test]
fn memory_is_megatrons_bytes_for_each_weight_and_the_microbatches_under_way() {
    let memory =
        |change: &dyn Fn(&mut Training)| small(change).iteration(None).unwrap().memory.get();
    let sharded = |zero| memory(&|job| (job.dp, job.zero) = (Some(4), zero));
    // From 18 bytes a weight to 6 + 12 / 4, and then to 2 + 16 / 4.
    assert_eq!([1, 2].map(|zero| (sharded(0) - sharded(zero)) / (WEIGHTS / 2)), [9, 12]);
    let piped = |microbatches, recompute| {
        memory(&|job| {
            (job.pp, job.microbatches, job.recompute) = (4, Some(microbatches), recompute);
            (job.microbatch_size, job.vocabulary) = (100, Some(128));
        })
    };
    // Korthikanti et al. count 34 bytes for each value, two of them for dropout's masks.
    assert_eq!(piped(4, Recompute::None) - piped(3, Recompute::None), 100 * 32 * ACTIVATION / 2);
    assert_eq!(piped(40, Recompute::None), piped(4, Recompute::None));
    assert!(piped(4, Recompute::Full) < piped(4, Recompute::Selective));
    assert!(piped(4, Recompute::Selective) < piped(4, Recompute::None));
}

#[test]
fn every_schedule_finishes_all_its_compute_under_random_delays() {
    for seed in 0..300 {
        let mut random = Random::new(seed, Purpose::Traffic, 0);
        let mut below = |count: u32| (random.next_u64() % u64::from(count)) as u32;
        let mut job = small(|job| (job.experts, job.shared_experts) = (Some(16), Some(1)));
        (job.tp, job.cp, job.dp, job.ep) = (1 + below(2), 1 + below(2), Some(2), 1 + below(2));
        (job.pp, job.vpp, job.zero) = (1 + below(4), 1 + below(3), below(4) as u8);
        (job.layers, job.microbatches) = (Some(job.pp * job.vpp + below(3)), Some(1 + below(9)));
        (job.overlap, job.tp_overlap, job.tied) = (below(2) > 0, below(2) > 0, Some(below(2) > 0));
        (job.etp, job.node_limit) = (Some(1 + below(job.tp)), Some(below(2)));
        job.recompute = [Recompute::None, Recompute::Full][below(2) as usize];
        job.backward = Some(Time::from_ms(2));
        if job.pp.is_multiple_of(2) && below(2) > 0 {
            (job.schedule, job.vpp, job.zero) = (DUALPIPE, 1, job.zero % 2);
            job.microbatches = Some(2 * (job.pp + below(3)));
        }
        let schedule = job.schedule(None).unwrap();
        let network = Network { jitter: Time::from_ms(1), seed, ..Network::USUAL };
        let outcome = network.run_schedule(&schedule);
        outcome.completed();
        let passes = u64::from(schedule.ranks() * job.microbatches.unwrap());
        assert_eq!(outcome.spent[&Activity::Compute], Time::from_ms(3) * passes, "{job:?}");
    }
}
