//! The numbers that name the parts of a topology. Each kind counts from 0 without gaps.

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($number:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        pub struct $name(pub $number);

        impl $name {
            /// The number, for indexing.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

id!(
    /// A server.
    HostId(u32)
);
id!(
    /// A GPU. Those of one host are consecutive.
    GpuId(u32)
);
id!(
    /// A network adapter. Those of one host are consecutive.
    NicId(u32)
);
id!(
    /// A switch of the fabric.
    SwitchId(u32)
);
id!(
    /// A port of one device.
    PortId(u16)
);
id!(
    /// One direction of a cable. Those that leave one device are consecutive, in port order.
    LinkId(u32)
);

/// What a cable plugs into.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Device {
    /// A network adapter, which can have several ports.
    Nic(NicId),
    /// A switch.
    Switch(SwitchId),
}

impl From<NicId> for Device {
    fn from(nic: NicId) -> Self {
        Self::Nic(nic)
    }
}

impl From<SwitchId> for Device {
    fn from(switch: SwitchId) -> Self {
        Self::Switch(switch)
    }
}
