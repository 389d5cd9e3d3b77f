//! Containers: what they request together, and the host ports that they hold.

use muster_model::yaml::{Field, Result};

use super::{Reader, fields, flag_at, integer_in, non_empty, one_of};
use crate::containers::{Container, Containers, Stage};
use crate::pod::HostPort;

impl Reader {
    pub(super) fn containers(&mut self, spec: &Field) -> Result<(Containers, Vec<HostPort>)> {
        let on_host_network = flag_at(spec, "hostNetwork")?;
        let (mut containers, mut held) = (Containers::default(), Vec::new());
        for container in spec.items_of("initContainers")? {
            let is_sidecar = container.text_of("restartPolicy")? == Some("Always");
            containers.list.push(
                self.container(&container, if is_sidecar { Stage::Sidecar } else { Stage::Init })?,
            );
            let ports = self.ports(&container, on_host_network, &mut Vec::new())?;
            held.extend(ports.into_iter().filter(|_| is_sidecar));
        }
        let mut declared = Vec::new();
        for container in spec.items_of("containers")? {
            containers.list.push(self.container(&container, Stage::Main)?);
            held.extend(self.ports(&container, on_host_network, &mut declared)?);
        }
        containers.list.extend(self.added.take());
        self.pod_amounts(spec, &mut containers)?;
        Ok((containers, held))
    }

    fn container(&mut self, container: &Field, stage: Stage) -> Result<Container> {
        if !self.is_lenient {
            fields::check(container, fields::CONTAINER)?;
        }
        let name = container.text_of("name")?.unwrap_or_default().into();
        Ok(Container { name, stage, amounts: self.amounts_of(container)? })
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
