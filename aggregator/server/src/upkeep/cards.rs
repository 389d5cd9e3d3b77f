//! Gives particular cards to the bindings that release 0.1.0 stored with only a count.

use muster_fleet::Draft;
use muster_fleet::commands::bind::{give_cards, lacking_cards};
use muster_fleet::error::Result;
use muster_fleet::state::{Cause, Origin};

use crate::view::View;
use crate::writer::Writer;

const BINDINGS_PER_COMMAND: usize = 200;

/// This must end before any call is served, or a new binding could take an older one's cards.
pub async fn give_missing(view: &View, writer: &Writer) -> Result<()> {
    let keys = lacking_cards(&view.read());
    for keys in keys.chunks(BINDINGS_PER_COMMAND).map(<[_]>::to_vec) {
        let command = move |draft: &mut Draft<'_>| {
            keys.iter().for_each(|key| give_cards(key, draft));
            Ok(())
        };
        writer
            .submit(Origin::system(Cause::UPGRADE).because("it got particular cards"), command)
            .await?;
    }
    Ok(())
}
