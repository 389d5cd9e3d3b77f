//! Answers kubectl's verbs, types and flags that Muster lacks with what to type instead.

use clap::error::{ContextKind, ContextValue, ErrorKind};
use muster_model::text::lookalike;

/// Words of kubectl's, separated by spaces, and the advice for them.
const INSTEAD: &[(&str, &str)] = &[
    ("create replace", "`muster apply -f FILE` creates and replaces"),
    (
        "edit patch set",
        "save `muster get rule NAME -o yaml`, edit it and apply it; for a node, use `muster label` or `muster taint`",
    ),
    (
        "rollout",
        "`muster rollback rule NAME` undoes a change, and `muster describe rule NAME` lists the versions",
    ),
    ("scale", "apply or bind the workload again, with another number of replicas"),
    ("run", "`muster bind --name NAME --request cpu=1` places work without a manifest"),
    ("top", "Muster measures no load; `muster describe node NAME` shows what is requested"),
    ("events logs", "`muster history` tells what has happened to the nodes"),
    ("explain", "`muster why NODE KEY` explains a label, and `muster place --explain` a placement"),
    ("wait", "`muster get nodes -w` follows changes; `muster apply` waits by itself"),
    ("auth cluster-info", "`muster whoami` shows who you are to the aggregator"),
    (
        "config --context --kubeconfig",
        "choose an aggregator with --server, MUSTER_SERVER or `muster login`; `muster settings` has the fleet's",
    ),
    (
        "list ls show status nodes node pods rules",
        "`muster get TYPE` lists, as in `muster get nodes`, and `muster describe` tells more",
    ),
    ("down stop", "Ctrl-C or SIGTERM stops `muster up`"),
    ("-o --output", "-o goes after a command that prints for programs, such as `muster get`"),
    ("--template", "use -o jsonpath=TEMPLATE or -o custom-columns=COLUMNS"),
    ("--token", "other users can read arguments; use --token-file or MUSTER_TOKEN"),
    ("--list", "`muster get node NAME --show-labels` lists labels"),
    ("-k --kustomize", "pipe it in: kubectl kustomize DIR | muster apply -f -"),
    (
        "--force --grace-period --now --wait --cascade --server-side --validate --record --chunk-size --short --show-kind -v",
        "this command has no need of it; leave it out",
    ),
];

/// The same for types.
const INSTEAD_OF_TYPES: &[(&str, &str)] = &[
    ("events event ev", "`muster history` tells what has happened to the nodes"),
    ("topology topologies", "`muster topology` draws racks, and `muster topology NODE` a machine"),
    ("settings setting", "`muster settings` shows and changes them"),
    ("labels label", "`muster get nodes --show-labels` lists labels"),
    ("taints taint", "`muster describe node NAME` lists a node's taints"),
    ("nodefeatures nodefeature", "`muster get node NAME -o yaml` shows a node's inventory"),
    ("namespaces namespace ns", "`muster get pods` shows each replica's namespace"),
];

fn look_up(table: &[(&str, &'static str)], typed: &str) -> Option<&'static str> {
    let known = table.iter().find(|(words, _)| words.split(' ').any(|word| word == typed));
    known.map(|(_, advice)| *advice)
}

pub fn instead_of_type(typed: &str) -> Option<&'static str> {
    look_up(INSTEAD_OF_TYPES, typed)
}

pub fn advise(mut error: clap::Error) -> clap::Error {
    let (typed, guess) = match error.kind() {
        ErrorKind::InvalidSubcommand => {
            (ContextKind::InvalidSubcommand, ContextKind::SuggestedSubcommand)
        }
        ErrorKind::UnknownArgument => (ContextKind::InvalidArg, ContextKind::SuggestedArg),
        _ => return error,
    };
    let typed = error.get(typed).map(ToString::to_string).unwrap_or_default();
    // clap's own tip is to pass the word as a value, but no name starts with a dash.
    error.remove(ContextKind::Suggested);
    let awaits_command = error.get(guess).is_none()
        && error.get(ContextKind::Usage).is_some_and(|it| it.to_string().contains("<COMMAND>"));
    let tip = match look_up(INSTEAD, &typed) {
        Some(advice) => Some(advice.to_string()),
        None if [".yaml", ".yml", ".json", ".csv"].iter().any(|end| typed.ends_with(end)) => {
            Some("a file goes after -f".into())
        }
        None if typed.starts_with('-') && awaits_command => {
            Some("a command's flags go after it".into())
        }
        None => lookalike(&typed).map(|cause| format!("it has {cause}")),
    };
    if let Some(tip) = tip {
        error.remove(guess);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    }
    error
}
