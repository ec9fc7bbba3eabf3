//! What the executor asks a transport to remember with a send or a timer.

/// An operation, and the lane of it if it is a collective.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Token {
    pub op: u32,
    /// The low bits of the iteration: an acknowledgement can outlive its collective.
    lap: u16,
    pub lane: Option<u16>,
}

impl Token {
    /// For a send that no operation waits for.
    pub const UNAWAITED: Self = Self { op: u32::MAX, lap: 0, lane: None };

    pub fn for_op(op: u32, iteration: u32) -> Self {
        Self { op, lap: iteration as u16, lane: None }
    }

    pub fn in_lane(self, lane: Option<u16>) -> Self {
        Self { lane, ..self }
    }
}

impl From<Token> for u64 {
    fn from(token: Token) -> Self {
        let lane = token.lane.map_or(0, |lane| lane + 1);
        u64::from(token.op) << 32 | u64::from(token.lap) << 16 | u64::from(lane)
    }
}

impl From<u64> for Token {
    fn from(bits: u64) -> Self {
        Self {
            op: (bits >> 32) as u32,
            lap: (bits >> 16) as u16,
            lane: (bits as u16).checked_sub(1),
        }
    }
}
