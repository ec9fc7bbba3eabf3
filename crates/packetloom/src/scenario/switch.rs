//! `[switch]`.

use packetloom_fabric::config::SwitchConfig;
use packetloom_fabric::switch::SwitchModel;

use crate::Registry;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::Result;
use crate::registry::Chosen;

#[derive(Clone)]
pub(crate) struct Switch {
    pub(crate) model: Chosen<dyn SwitchModel>,
    pub(crate) config: SwitchConfig,
}

impl Switch {
    pub(super) fn read(table: &mut Table, registry: &Registry) -> Result<Self> {
        Ok(Self { model: registry.switches.choose(table, "shared-buffer")?, config: table.take()? })
    }
}

pub(super) fn describe(catalog: &mut Catalog, registry: &Registry) {
    catalog.keys::<SwitchConfig>("switch");
    catalog.family(&registry.switches);
}
