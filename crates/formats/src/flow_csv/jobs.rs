//! A flow list with a `job` column, as a run stores it: each job numbers its ranks from 0.

use std::collections::BTreeMap;

use packetloom_topology::{HostId, Topology};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::flows::FlowLines;
use crate::input::{Column, Row, Table, is_total, quoted};
use crate::{Result, Source, TraceOptions, Warning, limits};

/// A job's number, in order of appearance, and one of its ranks.
type Member = (u32, u32);

pub(super) struct Jobs {
    column: Column,
    /// The columns that say where the two ends of a flow ran.
    places: Option<(Place, [Column; 2])>,
    numbers: FxHashMap<String, u32>,
    job_of_flow: Vec<u32>,
    /// Each one's GPU or host, or 0 if the file has neither.
    members: BTreeMap<Member, u32>,
}

#[derive(Clone, Copy)]
enum Place {
    Gpu,
    Host,
}

impl Jobs {
    /// `None` if the table has no `job` column.
    pub fn of(table: &Table) -> Option<Self> {
        let column = table.header.column(&["job"])?;
        let first_row = table.rows().flatten().next();
        let numbered = |place, names: [&str; 2]| {
            let is_number = |&at: &Column| {
                first_row.as_ref().is_some_and(|row| row.integer::<u32>(at, "").is_ok())
            };
            let [src, dst] = names.map(|name| table.header.peek(name).filter(is_number));
            let columns = [src?, dst?];
            table.header.has_all(&names).then_some((place, columns))
        };
        let gpus = numbered(Place::Gpu, ["src_gpu", "dst_gpu"]);
        let places = gpus.or(numbered(Place::Host, ["src_host", "dst_host"]));
        let (numbers, job_of_flow, members) = Default::default();
        Some(Self { column, places, numbers, job_of_flow, members })
    }

    /// Notes the next flow, which is between these `ranks`.
    pub fn add(&mut self, row: &Row, ranks: [u32; 2]) -> Result<()> {
        let (name, next) = (row.text(self.column), self.numbers.len() as u32);
        let job = match self.numbers.get(name) {
            Some(&job) => job,
            None => *self.numbers.entry(name.to_owned()).or_insert(next),
        };
        self.job_of_flow.push(job);
        for (end, rank) in ranks.into_iter().enumerate() {
            let column = self.places.map(|(_, columns)| columns[end]);
            let place = column.map_or(Ok(0), |column| super::rank(row, column))?;
            let earlier = *self.members.entry((job, rank)).or_insert(place);
            if let Some(column) = column.filter(|_| earlier != place) {
                let what = format!("{earlier}, as above for rank {rank} of job {},", quoted(name));
                return Err(row.expected(column, &what));
            }
        }
        Ok(())
    }

    /// Turns the jobs' ranks in `flows` into those of one trace, whose rank `i` is GPU `i`.
    pub fn renumber(
        self,
        source: &Source,
        flows: &mut FlowLines,
        options: &TraceOptions,
    ) -> Result<Option<Warning>> {
        self.check_last_row(source, flows)?;
        let is_one_job = self.numbers.len() == 1;
        let (gpus, warning) = match self.places {
            // The scenario has room for just that job's ranks, and places them itself.
            _ if is_one_job && options.gpus == Some(flows.ranks()) => return Ok(None),
            Some((Place::Gpu, _)) => (self.members.values().map(|&gpu| gpu.into()).collect(), None),
            Some((Place::Host, _)) => self.gpus_of_hosts(options),
            None if self.ranks_are_distinct() => return Ok(None),
            None => (self.side_by_side(), Some(SIDE_BY_SIDE)),
        };
        let room = options.topology.as_ref().map_or(limits::NODES, |it| it.gpu_count().into());
        if is_one_job && gpus.iter().any(|&gpu| gpu >= room) {
            return Ok(Some(source.warning(ELSEWHERE)));
        }
        let gpus: FxHashMap<Member, u64> = self.members.into_keys().zip(gpus).collect();
        for (index, job) in self.job_of_flow.into_iter().enumerate() {
            let flow = &mut flows.flows[index];
            let [src, dst] = [flow.src, flow.dst].map(|rank| gpus[&(job, rank)]);
            if src.max(dst) >= room {
                let message = format!("this flow is on GPU {}, and there are {room}", src.max(dst));
                return Err(flows.error(source, index, message));
            }
            (flow.src, flow.dst) = (src as u32, dst as u32);
        }
        Ok(warning.map(|message| source.warning(message)))
    }

    /// The sums that a spreadsheet puts below a table would pass for a job of one flow.
    fn check_last_row(&self, source: &Source, flows: &FlowLines) -> Result<()> {
        let [.., before, last] = self.job_of_flow[..] else { return Ok(()) };
        let is_sum = |(name, &job): (&String, &u32)| job == last && is_total(name);
        if last > before && self.numbers.iter().any(is_sum) {
            let message = "expected a flow, found a row of totals; remove it";
            return Err(flows.error(source, flows.len() - 1, message));
        }
        Ok(())
    }

    fn ranks_are_distinct(&self) -> bool {
        let mut seen = FxHashSet::default();
        self.members.keys().all(|&(_, rank)| seen.insert(rank))
    }

    fn side_by_side(&self) -> Vec<u64> {
        let (mut current, mut first, mut end) = (0, 0, 0);
        let gpu = |&(job, rank): &Member| {
            if job != current {
                (current, first) = (job, end);
            }
            end = first + u64::from(rank) + 1;
            end - 1
        };
        self.members.keys().map(gpu).collect()
    }

    /// The ranks on a host take its GPUs in order.
    fn gpus_of_hosts(&self, options: &TraceOptions) -> (Vec<u64>, Option<&'static str>) {
        let mut taken = FxHashMap::<u32, u64>::default();
        let slot = |&host| (host, *taken.entry(host).and_modify(|last| *last += 1).or_default());
        let slots: Vec<(u32, u64)> = self.members.values().map(slot).collect();
        let fullest = taken.values().max().map_or(1, |last| last + 1);
        let has_room = |topology: &&Topology| {
            taken.iter().all(|(&host, &last)| {
                host < topology.host_count() && last < topology.gpus_of(HostId(host)).len() as u64
            })
        };
        let topology = options.topology.as_deref().filter(has_room);
        let first_gpu = |host| match topology {
            Some(topology) => topology.gpus_of(HostId(host)).start.into(),
            None => u64::from(host) * fullest,
        };
        let is_exact = topology.map_or(fullest == 1, |it| it.gpu_count() == it.host_count());
        let gpus = slots.into_iter().map(|(host, slot)| first_gpu(host) + slot).collect();
        (gpus, (!is_exact).then_some(IN_ORDER))
    }
}

const SIDE_BY_SIDE: &str = "its jobs use the same ranks and it has no src_gpu and dst_gpu, so each \
                            job is put on the GPUs after the last one's; if src and dst are GPUs, \
                            rename the column job";
const IN_ORDER: &str =
    "it has no src_gpu and dst_gpu, so the ranks on a host take its GPUs in order";
const ELSEWHERE: &str = "the topology lacks the GPUs that its job ran on, so src and dst are used";
