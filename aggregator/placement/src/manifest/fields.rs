//! The fields that Kubernetes knows, so that a misspelt or misplaced one is never ignored.

use muster_model::text::nearest;
use muster_model::yaml::{Field, Result};

pub(super) const OBJECT: &str = "apiVersion kind metadata spec status";
pub(super) const METADATA: &str = "name namespace labels annotations generateName uid generation \
    resourceVersion creationTimestamp deletionTimestamp deletionGracePeriodSeconds selfLink \
    ownerReferences finalizers managedFields clusterName";
pub(super) const POD_SPEC: &str = "containers initContainers ephemeralContainers nodeName \
    nodeSelector affinity tolerations topologySpreadConstraints overhead resources hostNetwork \
    volumes resourceClaims schedulerName schedulingGates runtimeClassName priority \
    priorityClassName preemptionPolicy os restartPolicy terminationGracePeriodSeconds \
    activeDeadlineSeconds dnsPolicy dnsConfig serviceAccountName serviceAccount \
    automountServiceAccountToken hostPID hostIPC hostUsers shareProcessNamespace securityContext \
    imagePullSecrets hostname hostnameOverride subdomain setHostnameAsFQDN hostAliases \
    readinessGates enableServiceLinks workloadRef schedulingGroup matchFeatures";
pub(super) const CONTAINER: &str = "name image command args workingDir ports envFrom env \
    resources resizePolicy restartPolicy restartPolicyRules volumeMounts volumeDevices \
    livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath \
    terminationMessagePolicy imagePullPolicy securityContext stdin stdinOnce tty";
pub(super) const REPLICA_SET: &str = "replicas selector template minReadySeconds";
pub(super) const DEPLOYMENT: &str = "replicas selector template minReadySeconds strategy paused \
    revisionHistoryLimit progressDeadlineSeconds rollbackTo";
pub(super) const STATEFUL_SET: &str = "replicas selector template minReadySeconds serviceName \
    volumeClaimTemplates podManagementPolicy updateStrategy revisionHistoryLimit ordinals \
    persistentVolumeClaimRetentionPolicy";
pub(super) const DAEMON_SET: &str =
    "selector template minReadySeconds updateStrategy revisionHistoryLimit templateGeneration";
pub(super) const JOB: &str = "parallelism completions selector template activeDeadlineSeconds \
    podFailurePolicy successPolicy backoffLimit backoffLimitPerIndex maxFailedIndexes suspend \
    manualSelector ttlSecondsAfterFinished completionMode podReplacementPolicy managedBy";
pub(super) const CRON_JOB: &str = "schedule timeZone startingDeadlineSeconds concurrencyPolicy \
    suspend jobTemplate successfulJobsHistoryLimit failedJobsHistoryLimit";

/// Scheduling fields, and where each belongs.
const HOMES: [(&[&str], &str); 4] = [
    (
        &["nodeName", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints"],
        "in the pod's spec, beside containers",
    ),
    (&["nodeAffinity", "podAffinity", "podAntiAffinity"], "under the pod's spec.affinity"),
    (&["resources"], "in a container"),
    (&["requests", "limits"], "under a container's resources"),
];

/// Fields whose keys are the user's own, or that have a `resources` or `nodeName` of their own.
const FREE_FORM: &str = "annotations labels matchLabels managedFields status selector options \
    volumeAttributes ephemeral volumeClaimTemplates matchFeatures";
/// Fields that their own readers check.
const READ_ELSEWHERE: &str = "metadata spec template jobTemplate containers initContainers \
    ephemeralContainers nodeSelector affinity tolerations topologySpreadConstraints resources \
    overhead ports";

fn misplaced(key: &str, field: &Field) -> Result<()> {
    match HOMES.iter().find(|(keys, _)| keys.contains(&key)) {
        Some((_, home)) => {
            Err(field.error(format!("is misplaced; it belongs {home}, so check its indentation")))
        }
        None => Ok(()),
    }
}

pub(super) fn allow_only(map: &Field, known: &[&str]) -> Result<()> {
    let Some((key, field)) = map.entries()?.find(|(key, _)| !known.contains(key)) else {
        return Ok(());
    };
    // An empty field above says more: that this one has slipped out of it.
    let mut above = map.entries()?.take_while(|(other, _)| *other != key);
    if !map.allows_unknown_fields()
        && !above.any(|(other, field)| field.is_null() && other != "creationTimestamp")
    {
        misplaced(key, &field)?;
    }
    map.allow_only(known)
}

/// Refuses fields outside `known`, and scheduling fields that slipped inside ones that are ignored.
pub(super) fn check(map: &Field, known: &str) -> Result<()> {
    if map.entries()?.any(|(key, _)| !is_among(known, key)) {
        allow_only(map, &known.split(' ').collect::<Vec<_>>())?;
    }
    if map.allows_unknown_fields() {
        return Ok(());
    }
    let nested = map.entries()?.filter(|(_, field)| field.is_map() || field.is_list());
    let mut ignored = nested.filter(|(key, _)| !is_among(READ_ELSEWHERE, key));
    ignored.try_for_each(|(key, field)| check_ignored(key, &field))
}

/// Operators add fields all the time, so in their kinds only a near miss of one that counts is refused.
pub(super) fn check_spelling(map: &Field) -> Result<()> {
    const COUNTING: &str = "replicas minReplicas maxReplicas numOfHosts size parallelism completions suspend \
        template leaderTemplate workerTemplate submitterPodTemplate headGroupSpec workerGroupSpecs \
        enableInTreeAutoscaling trainer numNodes resourcesPerNode instancetype";
    for (key, field) in
        map.entries()?.filter(|(key, _)| !is_among(COUNTING, key) && !map.allows_unknown_fields())
    {
        if let Some(meant) =
            nearest(key, COUNTING.split(' ')).filter(|it| matches!(map.get(it), Ok(None)))
        {
            return Err(field.error(format!("unknown field; did you mean {meant:?}?")));
        }
    }
    Ok(())
}

fn check_ignored(key: &str, field: &Field) -> Result<()> {
    if field.is_list() {
        field.items()?.try_for_each(|item| check_ignored(key, &item))?;
    } else if field.is_map() && !is_among(FREE_FORM, key) {
        for (key, inner) in field.entries()? {
            misplaced(key, &inner)?;
            check_ignored(key, &inner)?;
        }
    }
    Ok(())
}

fn is_among(words: &str, word: &str) -> bool {
    words.as_bytes().split(|byte| *byte == b' ').any(|known| known == word.as_bytes())
}
