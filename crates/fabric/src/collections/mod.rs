//! Containers that suit the packet loop.

mod box_pool;
mod short_queue;
mod time_queue;

pub(crate) use box_pool::BoxPool;
pub(crate) use short_queue::ShortQueue;
pub(crate) use time_queue::TimeQueue;
