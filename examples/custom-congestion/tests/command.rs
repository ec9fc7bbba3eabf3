//! Both example models, through the command line that they get.

use std::process::Command;

fn printed(arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_custom-congestion"));
    let output = command.args(arguments.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn their_parameters_are_listed() {
    let models = printed("models");
    assert!(models.contains("stamp_above") && models.contains("How much of the queue to drain"));
}

#[test]
fn a_header_carries_the_queue_from_the_switch_to_the_sender() {
    let counters = |stamp_above: &str| {
        let json = printed(&format!(
            "run --trace ../../traces/incast.csv --json --set switch.model=fair \
             --set switch.fair.stamp_above={stamp_above} --set nic.congestion_control=drain"
        ));
        let counters = &serde_json::from_str::<serde_json::Value>(&json).unwrap()["counters"];
        [&counters["fair"]["stamped"], &counters["drain"]["window_cuts"]]
            .map(|n| n.as_u64().unwrap())
    };
    assert!(counters("64KiB").iter().all(|&count| count > 0));
    assert_eq!(counters("64MiB"), [0, 0]);
}
