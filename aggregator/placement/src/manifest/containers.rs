//! Containers: what they request together, and the host ports that they hold.

use muster_model::yaml::{Field, Result};

use super::resources::Demand;
use super::{Reader, fields, integer_in, non_empty, one_of};
use crate::pod::{HostPort, Requests};

impl Reader {
    pub(super) fn containers(&mut self, spec: &Field) -> Result<(Requests, Vec<HostPort>)> {
        let on_host_network = spec.get("hostNetwork")?.map_or(Ok(false), |flag| flag.boolean())?;
        let (mut running, mut peak) = (Demand::default(), Demand::default());
        let mut held = Vec::new();

        // An init container runs beside the sidecars that started before it.
        for container in spec.items_of("initContainers")? {
            let mut demand = self.container(&container)?;
            let ports = self.ports(&container, on_host_network, &mut Vec::new())?;
            if container.text_of("restartPolicy")? == Some("Always") {
                running.add(&demand);
                held.extend(ports);
            } else {
                demand.add(&running);
                peak.raise_to(&demand);
            }
        }
        running.add(&self.added);
        let mut declared = Vec::new();
        for container in spec.items_of("containers")? {
            running.add(&self.container(&container)?);
            held.extend(self.ports(&container, on_host_network, &mut declared)?);
        }
        running.raise_to(&peak);
        Ok((self.pod_requests(spec, running)?, held))
    }

    fn container(&mut self, container: &Field) -> Result<Demand> {
        if !self.is_lenient {
            fields::check(container, fields::CONTAINER)?;
        }
        self.demand(container)
    }

    /// `declared` holds the ports, as written, that these may not repeat.
    fn ports(
        &mut self,
        container: &Field,
        on_host_network: bool,
        declared: &mut Vec<String>,
    ) -> Result<Vec<HostPort>> {
        let mut held = Vec::new();
        for item in container.items_of("ports")? {
            self.allow_only(&item, &["name", "containerPort", "hostPort", "hostIP", "protocol"])?;
            let inner = integer_in(&item.require("containerPort")?, 1, 65535)?;
            let protocol = non_empty(&item, "protocol")?;
            let protocol = protocol.map_or(Ok("TCP"), |p| one_of(&p, &["TCP", "UDP", "SCTP"]))?;
            let field = item.get("hostPort")?;
            let port = match field.as_ref().map_or(Ok(0), |port| integer_in(port, 0, 65535))? {
                0 if on_host_network => inner,
                0 => continue,
                port => port,
            };
            let field = field.as_ref().unwrap_or(&item);
            let why = "must equal containerPort when hostNetwork is true";
            self.check(!on_host_network || port == inner, field, why)?;
            let address = item.text_of("hostIP")?.unwrap_or_default();
            let spelled = format!("{protocol}/{address}/{port}");
            self.check(!declared.contains(&spelled), field, "is declared twice")?;
            declared.push(spelled);
            self.count(&item)?;
            let address = (!["", "0.0.0.0"].contains(&address)).then(|| address.into());
            held.push(HostPort { protocol: protocol.into(), port: port as u16, address });
        }
        Ok(held)
    }
}
