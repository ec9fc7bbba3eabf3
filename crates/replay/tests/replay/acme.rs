use packetloom_replay::log::{Acme, AcmeCluster};

#[test]
fn generated_logs_have_the_published_statistics() {
    let published = [
        (AcmeCluster::Kalos, 26.77, 124.0, 1259.7, 267_900.0),
        (AcmeCluster::Seren, 5.68, 122.0, 1414.3, 32_400.0),
    ];
    for (cluster, mean_gpus, median_s, mean_s, gpu_seconds) in published {
        let mut acme = Acme::default();
        (acme.cluster, acme.jobs) = (cluster, 400_000);
        let log = acme.generate(1);
        let count = log.jobs.len() as f64;
        let mut durations: Vec<f64> = log.jobs.iter().map(|job| job.duration_s).collect();
        durations.sort_by(f64::total_cmp);
        let gpus: f64 = log.jobs.iter().map(|job| f64::from(job.size)).sum();
        let near = |found: f64, wanted: f64, tolerance: f64| {
            assert!((found / wanted - 1.0).abs() < tolerance, "{cluster:?}: {found} for {wanted}");
        };
        near(gpus / count, mean_gpus, 0.03);
        near(durations[durations.len() / 2], median_s, 0.03);
        near(durations.iter().sum::<f64>() / count, mean_s, 0.05);
        near(log.resource_seconds() / count, gpu_seconds, 0.15);
    }
}
