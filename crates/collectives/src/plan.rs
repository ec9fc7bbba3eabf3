//! The contract between a collective algorithm and the executor.
//!
//! A collective is cut into *pieces*, which are independent of each other. A rank takes each piece
//! through the same number of *steps*, and has a few pieces under way at once, so that one piece's
//! latency hides behind another's transfer. Steps are computed when needed and never stored.

use std::fmt::Debug;
use std::ops::Range;

use packetloom_units::Bytes;

use crate::style::Style;
use crate::{Call, Layout, Operation, Rank, Sum, Tuning};

/// A way to carry out collectives.
pub trait Algorithm: Debug + Send + Sync {
    /// Whether it can plan `operation`. In a trace or a training job, the operations that it
    /// cannot are left to [`Auto`](crate::algorithms::Auto).
    fn supports(&self, operation: Operation) -> bool;

    /// Whether it plans `operation` among `group` in its own way, rather than leaving that to
    /// another algorithm. A job none of whose calls it serves is warned.
    fn serves(&self, operation: Operation, _group: &Layout) -> bool {
        self.supports(operation)
    }

    /// Plans a call that it supports among the members of `group`, of whom there is at least one.
    fn plan(&self, call: &Call, group: &Layout, tuning: &Tuning) -> Box<dyn Plan>;

    /// Whether it only picks another algorithm for each call, so that it never counts as unused.
    fn is_selector(&self) -> bool {
        false
    }
}

/// One collective among one group of ranks.
pub trait Plan: Send + Sync {
    /// How the buffer is cut up. A plan that is a stage of another gets that one's pieces instead.
    fn pipeline(&self) -> Pipeline;

    /// How many steps each piece takes, on every member. A step may be empty, and is then free.
    fn steps(&self) -> u32;

    /// Adds to `step` what `member` does with `piece` in the step numbered `index`.
    fn step(&self, member: u32, piece: &Piece, index: u32, step: &mut Step);

    /// Visits what `member` sends of `piece` in all steps together, each transfer with the number
    /// that it stands for. Only their sizes and where they go matter, so a plan with many
    /// steps can answer without going through them.
    fn for_each_send(&self, member: u32, piece: &Piece, visit: &mut dyn FnMut(&Transfer, u64)) {
        sends_step_by_step(self, member, piece, visit);
    }

    /// A number such that pieces of one channel and size send alike if they are that many apart.
    /// With one, a job's demands are found without going through every piece.
    fn period(&self) -> Option<u32> {
        None
    }

    /// The part of `piece` that is `member`'s own, in an operation on shards.
    fn shard(&self, member: u32, members: u32, piece: &Piece) -> Range<u64> {
        piece.blocks(member..member + 1, members)
    }

    /// Whether each member sends one [`Sum`] for each piece, whose turn is the piece's index.
    fn has_sums(&self) -> bool {
        false
    }
}

pub(crate) fn sends_step_by_step(
    plan: &(impl Plan + ?Sized),
    member: u32,
    piece: &Piece,
    visit: &mut dyn FnMut(&Transfer, u64),
) {
    let mut step = Step::default();
    for index in 0..plan.steps() {
        step.clear();
        plan.step(member, piece, index, &mut step);
        step.sends.iter().for_each(|transfer| visit(transfer, 1));
    }
}

/// What a member does in one step: it sends, and then waits.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Step {
    /// Sent together, a step latency after the step before has ended.
    pub sends: Vec<Transfer>,
    /// The sender of each message that must arrive before the step ends.
    pub receives: Vec<Rank>,
    /// Whether the step also waits until all that was sent of this piece is acknowledged. Set it
    /// where no receive holds a sender back. A step that then receives nothing also waits for its
    /// receivers to call the collective, once their slots are full.
    pub awaits_acks: bool,
    /// Whether its sends pass on what the step before has received. LL and LL128 do that line by line.
    pub relays: bool,
    /// How many shards it has to gather into its message, one after another.
    pub(crate) shards: u32,
}

/// One message of a step.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// The receiver.
    pub to: Rank,
    /// The step in which the receiver waits for it.
    pub step: u32,
    /// The bytes of the buffer that it carries.
    pub data: Range<u64>,
    /// Whether the receiver adds them to its own, rather than replacing those.
    pub reduces: bool,
    /// See [`Message::rail`](crate::Message::rail).
    pub rail: Option<u16>,
    /// See [`Message::closes_connection`](crate::Message::closes_connection).
    pub closes_connection: bool,
    /// See [`Message::sum`](crate::Message::sum).
    pub sum: Option<Sum>,
}

/// A part of a collective that goes through the steps by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Piece {
    /// Its number among the pieces of its channel.
    pub index: u32,
    /// Its channel, which has a connection of its own to each peer.
    pub channel: u32,
    /// Its bytes. Offsets count as if the buffer were stored piece by piece.
    pub data: Range<u64>,
}

/// How a buffer is cut into pieces, and how many are under way at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pipeline {
    size: u64,
    /// Every piece but the last is a multiple of this, so that it divides into equal blocks.
    grain: u64,
    /// The size of every piece, if they are all alike, which spares two divisions for each.
    even_size: Option<u64>,
    channels: u32,
    pieces_per_channel: u32,
    lanes_per_channel: u32,
    style: Style,
}

/// Messages are not cut below this just to fill a pipeline. Nor are NCCL's (`device/prims_simple.h`).
const SMALLEST_SLICE: u64 = 32 << 10;
/// A step of NCCL's ring fills this many chunks of a connection's buffer (`include/collectives.h`).
const CHUNKS_PER_STEP: u64 = 4;
const MAX_LANES_PER_CHANNEL: u64 = 128;
const MAX_PIECES_PER_CHANNEL: u64 = 1 << 23;

impl Pipeline {
    /// For an algorithm whose messages are `1 / blocks` of a piece, and which needs `depth`
    /// pieces under way on each channel to keep its links busy. At least twice as many may
    /// be, once the pieces have grown to whole chunks.
    pub fn new(size: Bytes, channels: u32, blocks: u32, depth: u32, tuning: &Tuning) -> Self {
        let channels = channels.clamp(1, Tuning::MAX_CHANNELS);
        let grain = u64::from(blocks.max(1));
        let uncut_message = size.get() / grain / u64::from(channels);
        let to_fill = (uncut_message / SMALLEST_SLICE).clamp(1, u64::from(depth.max(1)));
        let to_fit = uncut_message.div_ceil(tuning.chunk.get().max(1));
        let style = Style::plain(channels, tuning);
        let lanes = (2 * u64::from(depth)).max(CHUNKS_PER_STEP * u64::from(style.copies));
        Self::cut(size, channels, blocks, [to_fill.max(to_fit), lanes], style)
    }

    /// Into at least so many `pieces` on each channel, with up to `lanes` of them under way.
    pub(crate) fn cut(
        size: Bytes,
        channels: u32,
        blocks: u32,
        [pieces, lanes]: [u64; 2],
        style: Style,
    ) -> Self {
        let (grain, pieces) = (u64::from(blocks.max(1)), pieces.clamp(1, MAX_PIECES_PER_CHANNEL));
        let lanes = lanes.clamp(1, MAX_LANES_PER_CHANNEL).min(pieces);
        // A last round with idle lanes would leave the links idle too. Filling it shrinks every
        // message, so more lanes are taken where that would add many pieces.
        let adds_few =
            |lanes: &u64| pieces.next_multiple_of(*lanes) - pieces <= (pieces / 16).max(3);
        let lanes = (lanes..=MAX_LANES_PER_CHANNEL).find(adds_few).unwrap_or(lanes);
        let pieces_per_channel = pieces.next_multiple_of(lanes);
        let count = pieces_per_channel * u64::from(channels);
        Self {
            size: size.get(),
            grain,
            even_size: size.get().is_multiple_of(grain * count).then(|| size.get() / count),
            channels,
            pieces_per_channel: pieces_per_channel as u32,
            lanes_per_channel: lanes as u32,
            style,
        }
    }

    /// For an algorithm that gives its own meaning to `pieces` pieces on each channel, with
    /// `window` of them under way.
    pub fn windowed(channels: u32, pieces: u32, window: u32) -> Self {
        let channels = channels.clamp(1, Tuning::MAX_CHANNELS);
        Self {
            size: 0,
            grain: 1,
            even_size: Some(0),
            channels,
            pieces_per_channel: pieces,
            lanes_per_channel: window.clamp(1, MAX_LANES_PER_CHANNEL as u32).min(pieces),
            style: Style::plain(channels, &Tuning::default()),
        }
    }

    /// How many pieces there are on all channels.
    pub fn pieces(&self) -> u32 {
        self.channels * self.pieces_per_channel
    }

    /// The piece with this number, counted over all channels.
    #[inline(always)]
    pub fn piece(&self, number: u32) -> Piece {
        let edge = |number| match self.even_size {
            Some(size) => size * u64::from(number),
            None if number == self.pieces() => self.size,
            None => fraction(self.size / self.grain, number, self.pieces()) * self.grain,
        };
        let index = divide(number.into(), self.channels.into()) as u32;
        Piece {
            index,
            channel: number - index * self.channels,
            data: edge(number)..edge(number + 1),
        }
    }

    /// How many pieces each lane takes, one after another.
    pub(crate) fn rounds(&self) -> u32 {
        self.pieces_per_channel.div_ceil(self.lanes_per_channel.max(1))
    }

    /// Only so many of its [rounds](Self::rounds).
    pub(crate) fn cut_to(self, rounds: u32) -> Self {
        let pieces = self.pieces_per_channel.min(rounds.saturating_mul(self.lanes_per_channel));
        let size = fraction(self.size, pieces, self.pieces_per_channel.max(1));
        Self { size, pieces_per_channel: pieces, ..self }
    }

    pub(crate) fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    pub(crate) fn style(&self) -> Style {
        self.style
    }

    pub(crate) fn pieces_per_channel(&self) -> u32 {
        self.pieces_per_channel
    }

    pub(crate) fn channels(&self) -> u32 {
        self.channels
    }

    /// How many pieces are under way at once. Lane `l` takes pieces `l`, `l + lanes` and so on.
    pub(crate) fn lanes(&self) -> u32 {
        self.channels * self.lanes_per_channel
    }
}

impl Piece {
    /// The bytes of some consecutive blocks, when the piece is cut into `count` of them.
    #[inline]
    pub fn blocks(&self, blocks: Range<u32>, count: u32) -> Range<u64> {
        let edge =
            |block| self.data.start + fraction(self.data.end - self.data.start, block, count);
        edge(blocks.start)..edge(blocks.end)
    }

    /// The same piece, narrowed to `data`, for a stage that handles only those bytes.
    pub(crate) fn narrowed(&self, data: Range<u64>) -> Self {
        Self { data, ..*self }
    }
}

impl Step {
    /// Whether nothing in it shows that its receivers have called the collective.
    #[inline]
    pub(crate) fn is_one_way(&self) -> bool {
        self.awaits_acks && self.receives.is_empty()
    }

    pub(crate) fn clear(&mut self) {
        self.sends.clear();
        self.receives.clear();
        (self.awaits_acks, self.relays, self.shards) = (false, false, 0);
    }
}

impl Transfer {
    /// `data` for `to`, who waits for it in `step`, and adds it to its own if `reduces`.
    pub fn new(to: Rank, step: u32, data: Range<u64>, reduces: bool) -> Self {
        Self { to, step, data, reduces, rail: None, closes_connection: false, sum: None }
    }

    /// Its size.
    pub fn bytes(&self) -> Bytes {
        Bytes::new(self.data.end - self.data.start)
    }
}

/// `whole × numerator / denominator`, rounded down, for a fraction of at most one.
#[inline]
pub(crate) fn fraction(whole: u64, numerator: u32, denominator: u32) -> u64 {
    let (numerator, denominator) = (u64::from(numerator), u64::from(denominator));
    match whole.checked_mul(numerator) {
        Some(product) => divide(product, denominator),
        None => whole / denominator * numerator + whole % denominator * numerator / denominator,
    }
}

/// Ranks and channels mostly come in powers of two, and avoiding a step's divisions gains 4%.
#[inline(always)]
fn divide(dividend: u64, divisor: u64) -> u64 {
    if divisor.is_power_of_two() {
        dividend >> divisor.trailing_zeros()
    } else {
        dividend / divisor
    }
}
