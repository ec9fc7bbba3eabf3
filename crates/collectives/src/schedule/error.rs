use super::script::OpId;

/// Why a schedule cannot be built or placed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct ScheduleError {
    problem: String,
    op: Option<OpId>,
}

impl ScheduleError {
    pub(crate) fn new(problem: impl Into<String>) -> Self {
        Self { problem: problem.into(), op: None }
    }

    pub(crate) fn at(op: u32, problem: String) -> Self {
        Self { problem, op: Some(OpId(op)) }
    }

    /// The operation at fault, in the script that was being assigned.
    pub fn op(&self) -> Option<OpId> {
        self.op
    }
}
