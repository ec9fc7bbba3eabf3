//! A model in which any change in the order of a node's events changes all that follows.

use packetloom_kernel::{Context, Control, Delays, Factory, Message, Model, Node, NodeId};
use packetloom_units::{Time, mix};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy)]
pub struct Gossip {
    pub seed: u64,
    pub nodes: u32,
    /// Nodes after the others, to which nothing is ever sent.
    pub idle_nodes: u32,
    pub group_size: u32,
    /// Whether even nodes send messages only to odd ones, and odd to even.
    pub has_sides: bool,
    pub lookahead: Time,
    pub start: Time,
    /// Controls per node.
    pub rumours: u32,
    /// How many events each node answers.
    pub energy: u32,
    pub cheats: bool,
}

impl Default for Gossip {
    fn default() -> Self {
        Self {
            seed: 1,
            nodes: 8,
            idle_nodes: 0,
            group_size: 1,
            has_sides: false,
            lookahead: Time::from_us(1),
            start: Time::ZERO,
            rumours: 4,
            energy: 60,
            cheats: false,
        }
    }
}

impl Gossip {
    /// All delays are multiples of this, so that ties are common.
    fn tick(&self) -> Time {
        self.lookahead / 4
    }

    pub fn delays(&self) -> Delays {
        if self.has_sides {
            let nodes = self.nodes + self.idle_nodes;
            return Delays::new(nodes, self.lookahead)
                .with_signal_delay(self.lookahead * 2)
                .with_sides((0..nodes).map(|node| node % 2 == 1).collect());
        }
        let firsts = (0..self.nodes).step_by(self.group_size as usize);
        let groups = firsts.map(|first| first..self.nodes.min(first + self.group_size));
        Delays::new(self.nodes + self.idle_nodes, self.lookahead)
            .with_signal_delay(self.lookahead + self.tick())
            .with_groups(groups.filter(|group| group.len() > 1).collect(), self.tick())
    }

    pub fn controls(&self) -> Vec<Control<u64>> {
        let control = |n: u32| {
            let signal = mix(self.seed ^ u64::from(n));
            let time = self.start + self.tick() * (signal % 9);
            Control { node: NodeId(n % self.nodes), time, signal }
        };
        (0..self.nodes * self.rumours).map(control).collect()
    }
}

impl Model for Gossip {
    type Message = Rumour;
    type Signal = u64;
    type Stats = Vec<(u32, u64)>;
}

impl Factory<Gossip> for Gossip {
    type Node = Talker;

    fn build(&self, id: NodeId) -> Box<Talker> {
        Box::new(Talker { model: *self, id: id.0, digest: 0 })
    }

    fn retire(&self, node: Box<Talker>, stats: &mut Vec<(u32, u64)>) {
        stats.push((node.id, node.digest));
    }

    fn retire_message(&self, to: NodeId, message: Rumour, stats: &mut Vec<(u32, u64)>) {
        stats.push((to.0, message.text));
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Rumour {
    from: u16,
    text: u64,
}

impl Message for Rumour {
    fn take(&mut self) -> Self {
        *self
    }

    fn precedence(&self, time: Time) -> u16 {
        self.from ^ mix(time.as_ps()) as u16
    }
}

pub struct Talker {
    model: Gossip,
    id: u32,
    digest: u64,
}

impl Talker {
    fn hear(&mut self, text: u64, context: &mut Context<Gossip>) {
        let Gossip { nodes, group_size, start, .. } = self.model;
        self.digest = mix(mix(self.digest ^ text) ^ (context.now() - start).as_ps());
        let Some(energy) = self.model.energy.checked_sub(1) else { return };
        self.model.energy = energy;
        let draw = |salt: u64, bound: u64| mix(self.digest ^ salt) % bound;
        let mut to = (self.id + 1 + draw(1, u64::from(nodes - 1)) as u32) % nodes;
        let is_signal = draw(4, 8) < 2;
        if self.model.has_sides && !is_signal && to % 2 == self.id % 2 {
            to = to.checked_sub(1).unwrap_or(1);
        }
        let ticks = if draw(2, 10) == 0 { 100 + draw(3, 3) } else { draw(3, 6) };
        let time = context.now() + self.model.tick() * ticks;
        let is_close = self.model.cheats || to / group_size == self.id / group_size;
        let delay = if is_close { self.model.tick() } else { self.model.lookahead };
        let rumour = |text| Rumour { from: self.id as u16, text };
        match draw(4, 8) {
            0 => context.signal(NodeId(to), self.digest),
            1 => context.send_ahead(NodeId(to), self.digest),
            2 | 3 => context.set_timer(time, self.digest as u32),
            4 if energy < 1 << 20 => {
                context.send(NodeId(to), time + delay, rumour(self.digest));
                context.send(NodeId(to), time + delay, rumour(!self.digest));
            }
            _ => context.send(NodeId(to), time + delay, rumour(self.digest)),
        }
    }
}

impl Node<Gossip> for Talker {
    fn on_arrival(&mut self, rumour: &mut Rumour, context: &mut Context<Gossip>) {
        self.hear(rumour.text, context);
    }

    fn on_timer(&mut self, token: u32, context: &mut Context<Gossip>) {
        self.hear(token.into(), context);
    }

    fn on_signal(&mut self, signal: u64, context: &mut Context<Gossip>) {
        self.hear(signal, context);
    }
}
