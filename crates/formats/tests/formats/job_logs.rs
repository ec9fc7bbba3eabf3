use packetloom_formats::job_log;
use packetloom_replay::log::{JobLog, LoggedJob, Resource};

use crate::examples::{JOB_CSV, SACCT, SWF, source};

fn log(text: &str) -> JobLog {
    job_log::read(&source(text), None).unwrap().value
}

fn error(text: &str) -> String {
    job_log::read(&source(text), None).unwrap_err().to_string()
}

/// Each job's arrival, size and duration.
fn jobs(text: &str) -> Vec<(f64, u32, f64)> {
    log(text).jobs.iter().map(|job| (job.arrival_s, job.size, job.duration_s)).collect()
}

fn skipped(text: &str) -> Vec<String> {
    log(text).skipped.iter().map(|(reason, rows)| format!("{rows} {reason}")).collect()
}

#[test]
fn our_csv_has_time_limits() {
    assert_eq!(jobs(JOB_CSV)[2], (90.0, 40, 2400.5));
    assert_eq!(log(JOB_CSV).jobs[2].time_limit_s, Some(3600.0));
    assert_eq!(jobs(&format!("{JOB_CSV}Total,6050,373,25950,73400\n")), jobs(JOB_CSV));
}

#[test]
fn tiresias_logs_are_sorted_and_start_at_zero() {
    let text = "job_id,duration,num_gpu,submit_time\n0,10,4,1500\n1,20,8,1000\n2,0,1,1700\n";
    assert_eq!(jobs(text), [(0.0, 8, 20.0), (500.0, 4, 10.0)]);
    assert_eq!(skipped(text), ["1 no run time"]);
}

#[test]
fn acme_run_times_come_from_start_and_end() {
    let text = "job_id,gpu_num,submit_time,start_time,end_time,duration\n\
        a,8,2024-01-01 08:00:00+08:00,2024-01-01 08:00:30+08:00,2024-01-01 08:01:30+08:00,90\n\
        b,0,2024-01-01 00:01:00+00:00,2024-01-01 00:01:00+00:00,2024-01-01 00:02:00+00:00,60\n\
        c,2,2024-01-01 00:02:00+00:00,2024-01-01 00:02:00+00:00,2024-01-01 00:02:05+00:00,5\n\
        d,2,2024-01-01 00:03:00+00:00,2024-01-01 00:03:00+00:00,,\n";
    assert_eq!(jobs(text), [(0.0, 8, 60.0), (120.0, 2, 5.0)]);
    assert_eq!(skipped(text), ["1 never started, or still running", "1 no GPUs"]);
    assert_eq!(log(text).jobs[0].wait_s, Some(30.0));
}

#[test]
fn a_later_row_settles_whether_the_day_comes_first() {
    let text = "gpu_num,submit_time,duration\n1,01/02/2024 10:00,5\n";
    assert!(error(text).starts_with("f:2: expected a date whose day and month can be told apart"));
    assert_eq!(jobs(&format!("{text}1,13/02/2024 10:00,5\n"))[1].0, 12.0 * 86_400.0);
}

#[test]
fn swf_falls_back_on_requested_processors() {
    assert_eq!(jobs(SWF), [(0.0, 32, 3600.0), (120.0, 16, 1800.0), (900.0, 8, 60.5)]);
    assert_eq!(
        (log(SWF).resource, skipped(SWF)),
        (Resource::Processor, vec!["1 no run time".into()])
    );
}

#[test]
fn sacct_counts_each_job_and_each_gpu_once() {
    assert_eq!(jobs(SACCT), [(0.0, 32, 93_600.0), (1800.0, 16, 3600.0)]);
    assert_eq!(
        skipped(SACCT),
        ["1 a step of a job", "2 never started, or still running", "1 no GPUs"]
    );
    let first = &log(SACCT).jobs[0];
    assert_eq!(first.hosts, ["host0", "host1", "host8", "host9"]);
    assert_eq!((first.wait_s, first.time_limit_s), (Some(10.0), Some(172_800.0)));
    assert_eq!(log(&SACCT.replace("gres/gpu", "other")).resource, Resource::Node);
    let older = "JobID|Submit|Elapsed|NNodes|AllocGRES\n1|2025-01-01T00:00:00|01:00|1|gpu:v100:4\n";
    assert_eq!(jobs(older), [(0.0, 4, 60.0)]);
}

#[test]
fn sacct_free_text_may_hold_separators_and_line_ends() {
    assert_eq!(jobs(&SACCT.replace("pretrain", "pre|tr|ain")), jobs(SACCT));
    assert_eq!(jobs(&SACCT.replace("sweep", "one\ntwo|three")), jobs(SACCT));
    assert_eq!(jobs(&SACCT.replace('\n', "|\n")), jobs(SACCT));

    let header = "JobID|Submit|Constraints|Elapsed|NNodes|JobName\n";
    assert_eq!(jobs(&format!("{header}1|2025-01-01T00:00:00|a|b|00:10|2|c|d\n")), [(0.0, 2, 10.0)]);
    let sparse = "JobID|AdminComment|AllocTRES|Rss|Comment|Submit|Elapsed|SubmitLine\n\
        1||gres/gpu=2|||2025-01-01T00:00:00|00:10|env | sort\n";
    assert_eq!(jobs(sparse), [(0.0, 2, 10.0)]);
    let ambiguous = format!("{header}1|2025-01-01T00:00:00|a|00:10|2|00:20|4|b\n");
    let parsed = job_log::read(&source(&ambiguous), None).unwrap();
    assert_eq!((parsed.value.jobs.len(), parsed.value.skipped_count()), (0, 1));
    assert!(parsed.warnings[0].to_string().starts_with("f:2: skipped"));
}

#[test]
fn errors_name_the_line_and_the_column() {
    assert!(
        error("name,arrival_s,gpus\na,0,1\n")
            .starts_with("f:1: expected a column named duration_s")
    );
    assert_eq!(
        error("arrival_s,gpus,duration_s\n0,1,5\n1,-8,5\n"),
        "f:3: expected a number of GPUs in column gpus, found \"-8\""
    );
    assert!(error("Submit|NNodes|State\n").starts_with("f:1: missing column: JobID, Elapsed"));
    assert_eq!(error(&format!("{SWF}5 1000 0 60 8\n")), "f:7: expected 18 numbers, found 5");
    assert_eq!(
        error(&format!("{SACCT}46|cut|2025-03-14T10:00:00\n")),
        "f:8: expected 10 fields, found 3"
    );
}

/// Each job's name and arrival, and the name of the job that it follows with the delay.
fn order(text: &str) -> Vec<String> {
    let jobs = log(text).jobs;
    let describe = |job: &LoggedJob| {
        let after = job.after.map(|it| format!(" after {}+{}", jobs[it.index].name, it.delay_s));
        format!("{} at {}{}", job.name, job.arrival_s, after.unwrap_or_default())
    };
    jobs.iter().map(describe).collect()
}

#[test]
fn an_swf_job_follows_its_preceding_job_even_through_one_that_never_ran() {
    let line = |(number, submit, run, preceding, think)| {
        format!("{number} {submit} -1 {run} 1 -1 -1 1 -1 -1 1 1 1 -1 1 -1 {preceding} {think}\n")
    };
    let jobs = [
        (2, 5, 9, 1, 10),
        (1, 0, 9, -1, -1),
        (3, 6, -1, 2, 1),
        (4, 7, 9, 3, -1),
        (5, -1, 9, 1, 8),
        (6, 9, 9, 6, 0),
    ];
    let text = format!("; Version: 2.2\n{}", String::from_iter(jobs.map(line)));
    assert_eq!(
        order(&text),
        ["1 at 0", "2 at 5 after 1+10", "4 at 7 after 2+1", "5 at 8 after 1+8", "6 at 9"]
    );
    let warnings = job_log::read(&source(&text), None).unwrap().warnings;
    assert!(warnings[0].to_string().starts_with("f:7: the preceding job 6 is not an earlier job"));
}

#[test]
fn a_sacct_job_arrives_when_it_is_eligible_and_each_run_follows_the_last() {
    let text = "JobID|Submit|Eligible|Start|Elapsed|NNodes|State
        1|1000|1000|1000|01:00|1|REQUEUED
        2|1000|1300|1310|01:00|1|CANCELLED by 7
        3|1010|Unknown|1020|01:00|1|COMPLETED
        1|1060|1180|1200|01:00|1|COMPLETED
        1|1060|1180|1200|01:00|1|COMPLETED
        4|1400|1400|1400|01:00|1|RUNNING";
    assert_eq!(order(text), ["1 at 0", "3 at 10", "1 at 180 after 1+0", "2 at 300"]);
    assert_eq!(skipped(text), ["1 listed twice", "1 never started, or still running"]);
    assert_eq!(log(text).jobs[3].wait_s, Some(10.0));

    let planned = "JobID|Submit|Planned|Start|End|Suspended|NNodes\n1|0|00:00|0|9|00:00|1\n2|0|00:20|100|200|00:30|1";
    assert_eq!(jobs(planned)[1], (80.0, 1, 70.0));
    let advice = error("JobID|Submit|Elapsed\n");
    assert!(advice.contains(" -D ") && advice.contains("Submit,Eligible"), "{advice}");
}

#[test]
fn logs_say_how_many_hosts_a_job_had_and_that_it_had_no_limit() {
    let hosts = |text: &str| log(text).jobs[0].host_count;
    assert_eq!(hosts(SACCT), Some(4));
    assert_eq!(hosts("JobID|Submit|Elapsed|AllocTRES\n1|0|01:00|gres/gpu=4,node=2"), Some(2));
    assert_eq!(hosts("gpu_num,node_num,submit_time,duration\n4,3,0,5"), Some(3));
    assert_eq!(log(SACCT).jobs[1].time_limit_s, Some(365.0 * 86_400.0));
}

#[test]
fn a_column_of_our_csv_that_is_not_used_is_named() {
    let warnings = |header: &str| {
        job_log::read(&source(&format!("arrival_s,gpus,duration_s,{header}\n0,1,5,1")), None)
            .unwrap()
            .warnings
    };
    assert!(warnings("limit_h")[0].to_string().starts_with("f:1: the column limit_h is not used"));
    assert_eq!([warnings("nodes"), warnings("wait_s")], [[], []]);
}
