//! The Slurm policies on hierarchies that a file states.

use packetloom_placement::policies::{SlurmBlock, SlurmTree};
use packetloom_placement::{Cluster, Decision, PlacementModel, Placer};
use packetloom_topology::{Domains, SwitchTable, Topology};
use packetloom_units::{Purpose, Random, Time};

use crate::leaf_spine;
use crate::policies::{hosts, place, request};

/// Single-GPU hosts, four to a leaf. The hosts' groups of four are on `leaves`.
fn placer(
    model: &dyn PlacementModel,
    leaves: &[u32],
    mut table: SwitchTable,
    occupied: &[u32],
) -> Placer {
    let topology = Topology::clone(&leaf_spine(leaves.len() as u32, 1, 4, 1));
    let labels = Vec::from_iter(leaves.iter().flat_map(|&leaf| [leaf; 4]));
    table.leaf_of_host = labels.iter().copied().map(Some).collect();
    let domains = Domains::new(&topology, &[("rack".into(), labels)]).with_switch_table(table);
    let cluster = Cluster::new(topology.with_domains(domains).into());
    Placer::new(cluster.with_occupied(&hosts(occupied.iter().copied())), model, 1)
}

fn tree(leaves: &[u32], parents: &[Vec<u32>], occupied: &[u32]) -> Placer {
    let mut table = SwitchTable::default();
    table.parents = parents.to_vec();
    placer(&SlurmTree::default(), leaves, table, occupied)
}

fn blocks(leaves: &[u32], sizes: &[u32], occupied: &[u32]) -> Placer {
    let mut table = SwitchTable::default();
    table.block_sizes = sizes.to_vec();
    placer(&SlurmBlock::default(), leaves, table, occupied)
}

#[test]
fn a_tree_grows_by_the_nearest_leaves_and_not_by_the_fewest() {
    let mut parents = [6, 6, 7, 7, 8, 8, 9, 9, 9].map(|parent| vec![parent]).to_vec();
    parents.push(Vec::new());
    let mut placer = tree(&[0, 1, 2, 3, 4, 5], &parents, &[4, 12, 13, 20, 21, 22]);
    assert_eq!(place(&mut placer, 0, 12), [0, 1, 2, 3, 5, 6, 7, 16, 17, 18, 19, 23]);
}

#[test]
fn a_job_stays_under_one_root_and_takes_the_last_with_room() {
    let mut placer = tree(&[0, 1], &[vec![], vec![]], &[]);
    assert_eq!([0, 1].map(|id| place(&mut placer, id, 3)), [[4, 5, 6], [0, 1, 2]]);
    assert_eq!(placer.propose(&request(2, 2)), Decision::NoRoom);
}

#[test]
fn any_tree_gives_what_a_scan_of_all_leaves_gives() {
    for seed in 0..400 {
        let mut random = Random::new(seed, Purpose::Placement, 0);
        let mut below = |bound: usize| random.below(bound as u64) as usize;
        let (leaf_count, uppers) = (3 + below(8), 1 + below(5));
        let count = leaf_count + uppers;
        let parents = Vec::from_iter((0..count).map(|switch| {
            let first = leaf_count.max(switch + 1);
            let links = if first == count { 0 } else { [0, 1, 1, 1, 1, 1, 1, 2][below(8)] };
            let mut parents =
                Vec::from_iter((0..links).map(|_| (first + below(count - first)) as u32));
            parents.sort_unstable();
            parents.dedup();
            parents
        }));
        let occupied = Vec::from_iter((0..4 * leaf_count as u32).filter(|_| below(3) == 0));
        let mut leaves = Vec::from_iter(0..leaf_count as u32);
        random.shuffle(&mut leaves);
        let mut free = vec![4; leaf_count];
        occupied.iter().for_each(|&host| free[leaves[host as usize / 4] as usize] -= 1);
        let mut placer = tree(&leaves, &parents, &occupied);
        for gpus in 1..=free.iter().sum() {
            let mut taken = vec![0; leaf_count];
            if let Decision::Place(gpus) = placer.propose(&request(0, gpus)) {
                gpus.iter().for_each(|gpu| taken[leaves[gpu.index() / 4] as usize] += 1);
            }
            assert_eq!(taken, scan(&parents, &free, gpus), "seed {seed}, {gpus} GPUs");
        }
    }
}

/// The hosts that a job takes from each leaf. Leaves come first, and parents after their children.
fn scan(parents: &[Vec<u32>], free: &[u32], mut left: u32) -> Vec<u32> {
    let (count, leaves) = (parents.len(), 0..free.len());
    let mut links = vec![vec![99; count]; count];
    let (mut heights, mut under) = (vec![0; count], vec![vec![false; free.len()]; count]);
    leaves.clone().for_each(|leaf| under[leaf][leaf] = true);
    for (child, parents) in parents.iter().enumerate() {
        for parent in parents.iter().map(|&it| it as usize) {
            (links[child][parent], links[parent][child]) = (1, 1);
            if under[child].contains(&true) {
                heights[parent] = heights[parent].max(heights[child] + 1);
                leaves.clone().for_each(|leaf| under[parent][leaf] |= under[child][leaf]);
            }
        }
    }
    for (via, a, b) in (0..count.pow(3)).map(|n| (n / count / count, n / count % count, n % count))
    {
        links[a][b] = links[a][b].min(links[a][via] + links[via][b]);
    }
    let room = |at: usize, top: usize| -> u32 {
        leaves
            .clone()
            .filter(|&leaf| under[at][leaf] && under[top][leaf])
            .map(|leaf| free[leaf])
            .sum()
    };
    let mut taken = vec![0; free.len()];
    let roomy = (0..count).filter(|&at| room(at, at) >= left);
    let Some(top) = roomy.max_by_key(|&at| heights[at]) else { return taken };
    let mut room = Vec::from_iter((0..count).map(|at| room(at, top)));
    let parent = |at: usize| parents[at].last().map(|&parent| parent as usize);
    while left > 0 {
        let distance = |leaf: usize| -> u32 {
            leaves.clone().filter(|&other| taken[other] > 0).map(|other| links[leaf][other]).sum()
        };
        let better = |best: usize, next: usize| {
            let (mut a, mut b) = (next, best);
            while room[a] < left && room[b] < left && parent(a) != parent(b) {
                let Some(above) = parent(a).zip(parent(b)) else { break };
                (a, b) = above;
            }
            let wins = match (room[a] >= left, room[b] >= left) {
                _ if room[a] == room[b] => heights[a] < heights[b],
                (true, true) => room[a] < room[b],
                _ => room[a] > room[b],
            };
            let is_nearer = distance(next) < distance(best) && room[a] >= left;
            if is_nearer || distance(next) == distance(best) && wins { next } else { best }
        };
        let leaf = leaves.clone().filter(|&leaf| room[leaf] > 0).reduce(better).unwrap();
        taken[leaf] = room[leaf].min(left);
        left -= taken[leaf];
        for at in std::iter::successors(Some(leaf), |&at| parent(at)) {
            room[at] = room[at].saturating_sub(free[leaf]);
        }
    }
    taken
}

#[test]
fn only_the_stated_sizes_are_levels() {
    let occupied = [0, 4, 8, 9, 10, 11];
    assert_eq!(
        place(&mut blocks(&[0, 1, 2, 3], &[4, 16], &occupied), 0, 6),
        [5, 6, 12, 13, 14, 15]
    );
    assert_eq!(place(&mut blocks(&[0, 1, 2, 3], &[4, 8], &occupied), 0, 6), [1, 2, 3, 5, 6, 7]);
}

#[test]
fn a_job_is_not_split_further_than_its_size_needs() {
    let mut placer = blocks(&[0, 1, 2, 3], &[4, 8, 16], &[]);
    assert_eq!(place(&mut placer, 0, 5), [8, 12, 13, 14, 15]);
    assert_eq!(place(&mut placer, 1, 5), [0, 4, 5, 6, 7]);
    assert_eq!(
        [6, 4].map(|gpus| placer.propose(&request(2, gpus))),
        [Decision::NoRoom, Decision::NoRoom]
    );

    let mut thirds = blocks(&[0, 1, 2, 3], &[4, 16], &[0, 1, 4, 5, 8, 9, 12, 13]);
    assert_eq!(thirds.propose(&request(0, 6)), Decision::NoRoom, "three base blocks would hold it");
}

#[test]
fn a_large_job_fills_one_block_of_the_next_size_down_before_another() {
    // Blocks of eight have 8, 5, 6 and 4 free. Eleven hosts may lie in two of them.
    let occupied = [8, 9, 10, 16, 20, 24, 25, 26, 27];
    let mut placer = blocks(&[0, 1, 2, 3, 4, 5, 6, 7], &[4, 8, 32], &occupied);
    assert_eq!(place(&mut placer, 0, 11), [0, 1, 2, 3, 4, 5, 6, 7, 28, 29, 30]);
}

#[test]
fn blocks_pair_up_in_the_order_of_the_file_with_empty_ones_too() {
    assert_eq!(place(&mut blocks(&[3, 0, 2], &[4, 8], &[]), 0, 8), [0, 1, 2, 3, 8, 9, 10, 11]);
}

#[test]
fn uneven_racks_count_at_their_mean_size() {
    // Only the first two racks make eight hosts together, and one of those is busy.
    let topology = Topology::clone(&leaf_spine(5, 1, 4, 1));
    let racks = (0..).zip([4, 4, 3, 3, 3, 3]).flat_map(|(rack, size)| vec![rack; size]);
    let domains = Domains::new(&topology, &[("rack".into(), racks.collect())]);
    let cluster = Cluster::new(topology.with_domains(domains).into());
    let mut placer = Placer::new(cluster, &SlurmBlock::default(), 1);
    placer.pin(request(0, 1), &hosts([0])).unwrap();
    let mut patient = request(1, 8);
    patient.waited = Some(Time::ZERO);
    assert!(matches!(placer.propose(&patient), Decision::Place(_)));
}
