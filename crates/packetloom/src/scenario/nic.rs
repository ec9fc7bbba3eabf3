//! `[nic]`.

use packetloom_fabric::config::NicConfig;
use packetloom_fabric::congestion::CongestionModel;

use crate::Registry;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::Result;
use crate::registry::Chosen;

#[derive(Clone)]
pub(crate) struct Nic {
    pub(crate) congestion_control: Chosen<dyn CongestionModel>,
    pub(crate) config: NicConfig,
}

impl Nic {
    pub(super) fn read(table: &mut Table, registry: &Registry) -> Result<Self> {
        let congestion_control = registry.congestion_controls.choose(table, "none")?;
        Ok(Self { congestion_control, config: table.take()? })
    }
}

pub(super) fn describe(catalog: &mut Catalog, registry: &Registry) {
    catalog.keys::<NicConfig>("nic");
    catalog.family(&registry.congestion_controls);
}
