//! Tokens and enrolments, from and to the API's messages.

use std::time::Duration;

use muster_model::{Edit, Invalid, Name, OperatorSettings};
use muster_proto::v1::{self, CreateTokenRequest};
use muster_trust::random;

use super::request::parse;
use muster_fleet::commands::tokens::NewToken;
use muster_fleet::error::{Error, Result};
use muster_fleet::placing::message::as_text;
use muster_fleet::state::{Enrolment, JoinTerms, Role, Token};

const JOIN_TOKEN_TTL: Duration = Duration::from_secs(86_400);
const LONGEST_TTL_SECONDS: u64 = 100 * 366 * 86_400;
const MOST_NAMES: usize = 1000;

/// A whole token may be given by mistake, and must not be quoted back.
pub fn token_name(text: &str) -> Result<Name> {
    let advice = "give the token's name, which `muster get tokens` lists";
    text.parse().map_err(|_| Error::invalid("name", advice))
}

pub fn read_token(request: &CreateTokenRequest) -> Result<NewToken> {
    let role: Role = parse("role", &request.role)?;
    let name = Some(&request.name).filter(|name| !name.is_empty());
    let secret = match request.secret.as_slice() {
        [] => random(),
        given => given.try_into().map_err(|_| Error::invalid("secret", "a secret is 20 bytes"))?,
    };
    let ttl = match request.ttl_seconds {
        0 => (role == Role::Join).then_some(JOIN_TOKEN_TTL),
        seconds @ ..=LONGEST_TTL_SECONDS => Some(Duration::from_secs(seconds)),
        _ => return Err(Error::invalid("ttl_seconds", "a token lasts at most 100 years")),
    };
    let mut terms = read_terms(request)?;
    if role != Role::Reporter && !terms.nodes.is_empty() {
        return Err(Error::invalid("nodes", "only a reporter's token is for certain nodes"));
    } else if role == Role::Join {
        let default = terms.rejoin.len().max(1) as u32;
        terms.max_uses = Some(request.max_uses.unwrap_or(default)).filter(|most| *most > 0);
    } else if terms.settings != OperatorSettings::default()
        || !terms.rejoin.is_empty()
        || request.max_uses.is_some()
    {
        return Err(Error::invalid(
            "role",
            "only a join token has uses, labels, taints or names to rejoin",
        ));
    }
    Ok(NewToken {
        name: name.map(|name| parse("name", name)).transpose()?,
        secret,
        role,
        ttl,
        terms,
    })
}

fn read_terms(request: &CreateTokenRequest) -> Result<JoinTerms> {
    let labels = request.labels.iter().map(|text| match Edit::label(text) {
        Ok(Edit::RemoveLabel(_)) => Err(Error::invalid("labels", "write a label as key=value")),
        edit => edit.map_err(|why| Error::invalid("labels", why)),
    });
    let taints = request.taints.iter().map(|text| parse("taints", text).map(Edit::SetTaint));
    let edits: Vec<_> = labels.chain(taints).collect::<Result<_>>()?;
    Edit::check_distinct(&edits).map_err(|why| Error::invalid("labels", why))?;
    let settings = OperatorSettings::default().edited(&edits, &Default::default(), true);
    let settings = settings.map_err(|why| Error::invalid("labels", why))?;
    let rejoin = read_names("rejoin", &request.rejoin, str::parse)?;
    Ok(JoinTerms {
        max_uses: None,
        settings,
        rejoin,
        nodes: read_names("nodes", &request.nodes, Name::of_host)?,
    })
}

fn read_names(
    field: &str,
    texts: &[String],
    read: fn(&str) -> Result<Name, Invalid>,
) -> Result<Vec<Name>> {
    if texts.len() > MOST_NAMES {
        return Err(Error::invalid(field, format!("a token is for at most {MOST_NAMES} names")));
    }
    let names = texts.iter().map(|text| read(text).map_err(|why| Error::invalid(field, why)));
    Ok(names.collect::<Result<std::collections::BTreeSet<_>>>()?.into_iter().collect())
}

pub fn token_message(name: &str, token: &Token) -> v1::Token {
    let JoinTerms { max_uses, settings, rejoin, nodes } = &token.terms;
    v1::Token {
        name: name.into(),
        role: token.role.to_string(),
        create_time: Some(token.created),
        creator: token.creator.clone(),
        expire_time: token.expires,
        max_uses: *max_uses,
        uses: token.uses,
        labels: as_text(&settings.labels),
        taints: settings.taints.iter().map(ToString::to_string).collect(),
        nodes: nodes.iter().map(Name::to_string).collect(),
        rejoin: rejoin.iter().map(Name::to_string).collect(),
    }
}

pub fn enrolment_message(name: &str, enrolment: &Enrolment) -> v1::Enrolment {
    v1::Enrolment {
        name: name.into(),
        token: enrolment.token.to_string(),
        join_time: Some(enrolment.joined),
        expire_time: Some(enrolment.expires),
        revoked: enrolment.revoked,
    }
}
