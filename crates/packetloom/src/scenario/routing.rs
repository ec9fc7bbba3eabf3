//! `[routing]`.

use packetloom_fabric::balance::BalancerModel;
use packetloom_fabric::config::RoutingConfig;

use crate::Registry;
use crate::catalog::Catalog;
use crate::document::Table;
use crate::error::Result;
use crate::registry::Chosen;

#[derive(Clone)]
pub(crate) struct Routing {
    pub(crate) balance: Chosen<dyn BalancerModel>,
    pub(crate) config: RoutingConfig,
}

impl Routing {
    pub(super) fn read(table: &mut Table, registry: &Registry) -> Result<Self> {
        Ok(Self { balance: registry.balancers.choose(table, "ecmp")?, config: table.take()? })
    }
}

pub(super) fn describe(catalog: &mut Catalog, registry: &Registry) {
    catalog.keys::<RoutingConfig>("routing");
    catalog.family(&registry.balancers);
}
