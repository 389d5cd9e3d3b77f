//! The agent's side of `ReportSections`.

use tonic::Status;
use tonic::transport::Channel;

use crate::v1::agent_service_client::AgentServiceClient;
use crate::v1::{ReportSectionsRequest, Section};

/// A smaller section costs less to send than a second call would.
const SMALLEST_OFFERED: usize = 2048;

/// A section that is to be reported.
pub struct Outgoing<'a> {
    pub kind: &'a str,
    pub data: &'a [u8],
    pub digest: &'a [u8; 32],
}

impl AgentServiceClient<Channel> {
    /// Reports `sections` under the name, epoch and sequence of `header`. Large ones are offered
    /// by digest first, since a like machine has usually sent them already.
    pub async fn offer_and_report(
        &mut self,
        header: ReportSectionsRequest,
        sections: &[Outgoing<'_>],
    ) -> Result<(), Status> {
        let mut unknown_kinds = Vec::<String>::new();
        // A section that was known at the first call may have been dropped by the second.
        for may_offer in [true, true, false] {
            let mut request = header.clone();
            for Outgoing { kind, data, digest } in sections {
                let kind = kind.to_string();
                if may_offer && data.len() >= SMALLEST_OFFERED && !unknown_kinds.contains(&kind) {
                    request.offers.insert(kind, digest.to_vec());
                } else {
                    request.sections.push(Section { kind, data: data.to_vec() });
                }
            }
            unknown_kinds = self.report_sections(request).await?.into_inner().unknown_kinds;
            if unknown_kinds.is_empty() {
                return Ok(());
            }
        }
        Err(Status::unknown("it asked for sections that it was sent"))
    }
}
