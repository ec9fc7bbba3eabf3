//! Both passes against every placement of small random trees.

use packetloom_units::{Purpose, Random};

use super::fewest_links;
use super::problem::{Node, Problem, Role};

#[test]
fn equals_brute_force_where_all_switches_sum() {
    assert!(compare(&[Role::Sums]) > 1500);
}

#[test]
fn equals_brute_force_where_only_some_switches_have_a_unit() {
    assert!(compare(&[Role::Sums, Role::Relays]) > 1000);
}

#[test]
fn equals_brute_force_where_switch_memory_is_used_up() {
    assert!(compare(&[Role::Sums, Role::Sums, Role::Relays, Role::Full]) > 1000);
}

/// Tries 2,000 trees, and returns on how many the job could be placed.
fn compare(roles: &[Role]) -> usize {
    let is_placed = |seed| {
        let problem = random_problem(roles, &mut Random::new(seed, Purpose::Placement, 0));
        let best = best_of_all(&problem, &mut vec![0; problem.nodes.len()], 0, problem.workers);
        let found = problem.least_peak(f64::MAX).map(|peak| {
            let solution = fewest_links::solve(&problem, peak).unwrap();
            let mut counts = vec![0; problem.nodes.len()];
            solution.workers.iter().for_each(|&node| counts[node as usize] += 1);
            assert!(counts.iter().zip(&problem.nodes).all(|(&count, node)| count <= node.room));
            assert_eq!(score(&problem, &counts), Some((peak, solution.cost.0)), "seed {seed}");
            (peak, solution.cost.0)
        });
        assert_eq!(found, best, "seed {seed}");
        best.is_some()
    };
    (0..2000).filter(|&seed| is_placed(seed)).count()
}

fn random_problem(roles: &[Role], random: &mut Random) -> Problem {
    let (switches, hosts) = (1 + random.below(6), 3 + random.below(6));
    let mut node = |index: u64| {
        let is_switch = index < switches;
        let role =
            if is_switch { roles[random.below(roles.len() as u64) as usize] } else { Role::Relays };
        Node {
            parent: random.below(index.clamp(1, switches)) as u32,
            load: random.below(5) as f64 * 0.3,
            capacity: if is_switch { 1.0 + random.below(3) as f64 } else { 4.0 },
            room: if is_switch {
                0
            } else {
                random.below(3) as u32 + u32::from(index.is_multiple_of(2))
            },
            role,
        }
    };
    let nodes = (0..switches + hosts).map(&mut node).collect();
    Problem { nodes, workers: 2 + random.below(5) as u32, demand: 0.7 }
}

/// Deals `left` workers to the nodes from `next` on, in every way.
fn best_of_all(
    problem: &Problem,
    counts: &mut [u32],
    next: usize,
    left: u32,
) -> Option<(f64, u32)> {
    let Some(node) = problem.nodes.get(next) else {
        return score(problem, counts).filter(|_| left == 0);
    };
    let scores = (0..=node.room.min(left)).filter_map(|count| {
        counts[next] = count;
        best_of_all(problem, counts, next + 1, left - count)
    });
    scores.min_by(|a, b| a.partial_cmp(b).unwrap())
}

/// The highest load and the links of one placement, unless the switches cannot sum it.
fn score(problem: &Problem, counts: &[u32]) -> Option<(f64, u32)> {
    let (mut workers, mut streams) = (counts.to_vec(), counts.to_vec());
    let (mut peak, mut links) = (0.0, 0);
    for (index, node) in problem.nodes.iter().enumerate().rev() {
        let leaving = match node.role {
            _ if workers[index] == 0 => continue,
            Role::Sums if workers[index] == problem.workers => return Some((peak, links)),
            Role::Sums => 1,
            Role::Full if streams[index] > 1 => return None,
            _ => streams[index],
        };
        (peak, links) = (problem.load_with(node, leaving).max(peak), links + 1);
        workers[node.parent as usize] += workers[index];
        streams[node.parent as usize] += leaving;
    }
    None
}
