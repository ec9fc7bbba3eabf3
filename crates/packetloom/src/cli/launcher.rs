//! Whether `mpirun` or `srun` started this process as one of several. No MPI library is asked.

use std::env;

/// Set to `off`, it makes each process that a launcher starts a run of its own.
pub(super) const SWITCH: &str = "PACKETLOOM_MPI";

/// The variables that hold the rank and the count: Open MPI's, MPICH's and its kin's, and Slurm's.
const VARIABLES: [(&str, &str); 3] = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
];

/// This process's place among those that were started together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Launch {
    pub(super) rank: usize,
    pub(super) count: usize,
}

impl Launch {
    pub(super) const ALONE: Self = Self { rank: 0, count: 1 };

    pub(super) fn detect() -> Self {
        Self::from_variables(|name| env::var(name).ok())
    }

    /// Whether a launcher started this process, even as its only one or as a separate run.
    pub(super) fn is_by_launcher() -> bool {
        VARIABLES.iter().any(|(_, count)| env::var_os(count).is_some())
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Self {
        if variable(SWITCH).is_some_and(|value| value == "off") {
            return Self::ALONE;
        }
        // `srun --pty` gives one shell the variables of a whole step.
        let known = VARIABLES.len() - usize::from(variable("SLURM_PTY_PORT").is_some());
        let number = |name| variable(name)?.parse().ok();
        let read = |&(rank, count)| Some(Self { rank: number(rank)?, count: number(count)? });
        let launch = VARIABLES[..known].iter().find_map(read);
        launch.filter(|launch| launch.rank < launch.count).unwrap_or(Self::ALONE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(variables: &str, (rank, count): (usize, usize)) {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        let variable = |name: &str| Some(pairs().find(|pair| pair.0 == name)?.1.to_owned());
        assert_eq!(Launch::from_variables(variable), Launch { rank, count }, "{variables}");
    }

    #[test]
    fn a_launcher_is_told_from_a_batch_script_and_a_shell() {
        check("PMI_RANK=2 PMI_SIZE=3", (2, 3));
        check("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", (1, 2));
        check("SLURM_PROCID=0 SLURM_NTASKS=8", (0, 1));
        check("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_PTY_PORT=1", (0, 1));
        check("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 PMI_RANK=5 PMI_SIZE=8", (5, 8));
        check("PMI_RANK=2 PMI_SIZE=3 PACKETLOOM_MPI=off", (0, 1));
    }
}
