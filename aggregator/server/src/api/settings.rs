//! `SettingsService`.

use muster_proto::v1::settings_service_server::SettingsService;
use muster_proto::v1::{
    EditSettingsRequest, EditSettingsResponse, GetSettingsRequest, GetSettingsResponse,
};
use tonic::{Request, Response};

use super::request::{at_most, origin};
use super::{Answer, Api};
use crate::settings::{Values, plan};
use muster_fleet::error::Error;
use muster_fleet::state::Cause;
use muster_fleet::{Draft, RequestId};

const LONGEST_EDITS: usize = 64 << 10;

#[tonic::async_trait]
impl SettingsService for Api {
    async fn get_settings(
        &self,
        request: Request<GetSettingsRequest>,
    ) -> Answer<GetSettingsResponse> {
        self.0.view.reach(request.get_ref().min_revision).await?;
        let state = self.0.view.read();
        let texts = Values::of(&state).texts().into_iter();
        let settings = texts.map(|(name, text)| (name.into(), text)).collect();
        Ok(Response::new(GetSettingsResponse { settings, revision: state.revision }))
    }

    async fn edit_settings(
        &self,
        request: Request<EditSettingsRequest>,
    ) -> Answer<EditSettingsResponse> {
        let origin = origin(&request, Cause::OPERATOR, &request.get_ref().reason)?;
        let request = request.into_inner();
        let id = RequestId::new(&request.request_id, &request)?;
        at_most(LONGEST_EDITS, "edits", &request.edits.concat())?;
        // Another aggregator may have changed them just now.
        self.0.writer.submit(origin.clone(), |_| Ok(())).await?;
        if let Some(answer) = id.earlier_answer(&self.0.view.read()) {
            return Ok(Response::new(answer?));
        }
        let edit = |mut values: Values| {
            request.edits.iter().try_for_each(|edit| values.edit(edit))?;
            values.check().map(|()| values)
        };
        let plan = plan(&self.0.view, &self.0.store, edit).await?;
        let losses = plan.history_loss.clone().into_iter().chain(plan.label_loss());
        let response = EditSettingsResponse {
            changes: plan.old.changes_to(&plan.new),
            losses: losses.chain(self.0.flags.would_undo(&plan.old, &plan.new)).collect(),
            preview: plan.preview.clone(),
            revision: self.0.view.status().revision,
        };
        if request.validate_only {
            return Ok(Response::new(response));
        }
        if !response.losses.is_empty() && !request.confirm {
            return Err(Error::Precondition(format!(
                "nothing was changed; to go ahead, send it with confirm (muster: --yes):\n{}",
                response.losses.join("\n")
            ))
            .into());
        }
        let command = move |draft: &mut Draft<'_>| {
            plan.commit(draft)?;
            Ok(EditSettingsResponse { revision: draft.state().revision, ..response.clone() })
        };
        self.write_once(origin, id, command).await
    }
}
