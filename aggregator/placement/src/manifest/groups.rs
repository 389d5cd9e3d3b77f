//! Where operators' kinds keep their pod templates and counts.

use std::sync::LazyLock;

use muster_model::yaml::{self, Document, Field, Result};

use super::{at, fields, flag_at, integer_in};
use crate::Kind::{self, *};
use crate::MOST_REPLICAS;

/// Where one role, or a list of them, is.
pub(super) struct Place {
    /// From the spec. It ends in `[]` for a list, each with a name, and in `{}` for a map by name.
    path: &'static str,
    /// For a list, the field with the name; for a lone role, the name.
    name: &'static str,
    /// From there. The first that is present is taken.
    templates: &'static [&'static str],
    /// Given the role and the spec: how many like sets of pods it has, and how many pods each.
    count: fn(&Field, &Field) -> Result<[u32; 2]>,
}

const fn place(
    path: &'static str,
    name: &'static str,
    count: fn(&Field, &Field) -> Result<[u32; 2]>,
) -> Place {
    Place { path, name, templates: &["template"], count }
}

const ONE: fn(&Field, &Field) -> Result<[u32; 2]> = |_, _| Ok([1, 1]);
const REPLICAS: fn(&Field, &Field) -> Result<[u32; 2]> =
    |role, _| Ok([1, number(role, "replicas", 1)?]);

const RAY: &[Place] =
    &[place("headGroupSpec", "head", ONE), place("workerGroupSpecs[]", "groupName", ray_workers)];
const JOB_SET: &[Place] =
    &[Place { templates: &["template.spec.template"], ..place("replicatedJobs[]", "name", jobs) }];
const LEADER_WORKER_SET: &[Place] = &[
    Place {
        templates: &["leaderTemplate", "workerTemplate"],
        ..place("leaderWorkerTemplate", "leader", |_, spec| Ok([number(spec, "replicas", 1)?, 1]))
    },
    Place {
        templates: &["workerTemplate"],
        ..place("leaderWorkerTemplate", "worker", |group, spec| {
            Ok([number(spec, "replicas", 1)?, number(group, "size", 1)?.saturating_sub(1)])
        })
    },
];

/// Each kind's API group, its name there, the way to its spec, and its roles.
const TABLE: &[(Kind, &str, &str, &str, &[Place])] = &[
    (JobSet, "jobset.x-k8s.io", "JobSet", "spec", JOB_SET),
    (LeaderWorkerSet, "leaderworkerset.x-k8s.io", "LeaderWorkerSet", "spec", LEADER_WORKER_SET),
    (RayCluster, "ray.io", "RayCluster", "spec", RAY),
    (RayJob, "ray.io", "RayJob", "spec.rayClusterSpec", RAY),
    (RayService, "ray.io", "RayService", "spec.rayClusterConfig", RAY),
    (VolcanoJob, "batch.volcano.sh", "Job", "spec", TASKS),
    (VolcanoCronJob, "batch.volcano.sh", "CronJob", "spec.jobTemplate.spec", TASKS),
    (JAXJob, "kubeflow.org", "JAXJob", "spec", &[place("jaxReplicaSpecs{}", "", REPLICAS)]),
    (MPIJob, "kubeflow.org", "MPIJob", "spec", &[place("mpiReplicaSpecs{}", "", REPLICAS)]),
    (MXJob, "kubeflow.org", "MXJob", "spec", &[place("mxReplicaSpecs{}", "", REPLICAS)]),
    (
        PaddleJob,
        "kubeflow.org",
        "PaddleJob",
        "spec",
        &[place("paddleReplicaSpecs{}", "", REPLICAS)],
    ),
    (
        PyTorchJob,
        "kubeflow.org",
        "PyTorchJob",
        "spec",
        &[place("pytorchReplicaSpecs{}", "", REPLICAS)],
    ),
    (TFJob, "kubeflow.org", "TFJob", "spec", &[place("tfReplicaSpecs{}", "", REPLICAS)]),
    (XGBoostJob, "kubeflow.org", "XGBoostJob", "spec", &[place("xgbReplicaSpecs{}", "", REPLICAS)]),
    // These are first made into a JobSet, and into a pod template.
    (TrainJob, "trainer.kubeflow.org", "TrainJob", "spec", JOB_SET),
    (VirtualMachine, "kubevirt.io", "VirtualMachine", "spec", MACHINES),
    (VirtualMachineInstance, "kubevirt.io", "VirtualMachineInstance", "spec", MACHINES),
    (
        VirtualMachineInstanceReplicaSet,
        "kubevirt.io",
        "VirtualMachineInstanceReplicaSet",
        "spec",
        MACHINES,
    ),
    (VirtualMachinePool, "pool.kubevirt.io", "VirtualMachinePool", "spec", MACHINES),
];
const TASKS: &[Place] = &[place("tasks[]", "name", REPLICAS)];
const MACHINES: &[Place] = &[place("", "", REPLICAS)];
const SUBMITTER: Place =
    Place { templates: &["submitterPodTemplate"], ..place("", "submitter", ONE) };

/// Without an API group, a name that only one kind has will do.
pub(super) fn kind_of(group: Option<&str>, name: &str) -> Option<Kind> {
    let is_meant = |it: &&(_, &str, &str, _, _)| {
        it.2 == name && group.map_or(name != "Job", |group| group == it.1)
    };
    TABLE.iter().find(is_meant).map(|it| it.0)
}

pub(super) fn names_in(group: &str) -> impl Iterator<Item = &'static str> {
    TABLE.iter().filter(move |it| it.1 == group).map(|it| it.2)
}

/// One role as it is written.
pub(super) struct Written<'a> {
    pub name: String,
    pub template: Field<'a>,
    /// How many like sets of pods it has, and how many pods each.
    pub count: [u32; 2],
    /// What holds the template and its count.
    pub holder: Field<'a>,
}

pub(super) fn roles<'a>(object: &Field<'a>, kind: Kind) -> Result<Vec<Written<'a>>> {
    let mut roles = Vec::new();
    for (_, _, _, path, places) in TABLE.iter().filter(|it| it.0 == kind) {
        // A RayJob may be sent to a cluster that is there already.
        if kind != RayJob || at(object, "spec.clusterSelector")?.is_none() {
            let spec = path.split('.').try_fold(object.clone(), |field, key| field.require(key))?;
            fields::check_spelling(&spec)?;
            places.iter().try_for_each(|place| place.read(&spec, &mut roles))?;
            if roles.is_empty() {
                return Err(spec.error(format!("has no pod template under {}", places[0].key())));
            }
        }
    }
    if kind == RayJob && at(object, "spec.submitterPodTemplate")?.is_some() {
        SUBMITTER.read(&object.require("spec")?, &mut roles)?;
    }
    Ok(roles)
}

impl Place {
    fn key(&self) -> &'static str {
        self.path.trim_end_matches(['[', ']', '{', '}'])
    }

    fn read<'a>(&self, spec: &Field<'a>, roles: &mut Vec<Written<'a>>) -> Result<()> {
        let mut found = Vec::new();
        if self.path.ends_with("[]") {
            for (number, item) in spec.items_of(self.key())?.into_iter().enumerate() {
                found.push((
                    item.text_of(self.name)?.map_or(format!("default{number}"), Into::into),
                    item,
                ));
            }
        } else if self.path.ends_with("{}") {
            found.extend(
                spec.require(self.key())?.entries()?.map(|(name, item)| (name.to_owned(), item)),
            );
        } else {
            found.push((
                self.name.into(),
                if self.path.is_empty() { spec.clone() } else { spec.require(self.path)? },
            ));
        }
        for (name, holder) in found {
            fields::check_spelling(&holder)?;
            let present =
                self.templates.iter().find(|path| matches!(at(&holder, path), Ok(Some(_))));
            let mut way =
                present.or(self.templates.last()).into_iter().flat_map(|path| path.split('.'));
            let template = way.try_fold(holder.clone(), |field, key| field.require(key))?;
            roles.push(Written {
                name: name.to_lowercase(),
                template,
                count: (self.count)(&holder, spec)?,
                holder,
            });
        }
        Ok(())
    }
}

pub(super) fn number(parent: &Field, path: &str, default: u32) -> Result<u32> {
    let read = |field: Field| Ok(integer_in(&field, 0, MOST_REPLICAS as i32)? as u32);
    at(parent, path)?.map_or(Ok(default), read)
}

/// No limit, if it is absent.
fn limit(parent: &Field, path: &str) -> Result<u32> {
    at(parent, path)?.map_or(Ok(u32::MAX), |field| Ok(integer_in(&field, 0, i32::MAX)? as u32))
}

/// How many pods the Job with this spec runs at once.
pub(super) fn parallel_pods(spec: &Field) -> Result<u32> {
    Ok(limit(spec, "completions")?.min(number(spec, "parallelism", 1)?))
}

fn jobs(job: &Field, _: &Field) -> Result<[u32; 2]> {
    let spec = at(job, "template.spec")?;
    spec.iter().try_for_each(fields::check_spelling)?;
    Ok([number(job, "replicas", 1)?, spec.as_ref().map_or(Ok(1), parallel_pods)?])
}

/// What has the `resources` of the container that KubeRay adds to the head, if it adds one.
pub(super) fn autoscaler<'a>(object: &Field<'a>, kind: Kind) -> Result<Option<Field<'a>>> {
    static USUAL: LazyLock<Vec<Document>> = LazyLock::new(|| {
        yaml::parse("resources: {requests: {cpu: 500m, memory: 512Mi}}").unwrap_or_default()
    });
    let of_ray = TABLE.iter().find(|it| it.0 == kind && it.1 == "ray.io");
    let Some(spec) = of_ray.map(|it| at(object, it.3)).transpose()?.flatten() else {
        return Ok(None);
    };
    if !flag_at(&spec, "enableInTreeAutoscaling")? {
        return Ok(None);
    }
    match at(&spec, "autoscalerOptions.resources")? {
        Some(_) => spec.get("autoscalerOptions"),
        None => Ok(USUAL.first().map(Document::root)),
    }
}

/// As KubeRay counts them, before any autoscaling.
fn ray_workers(group: &Field, _: &Field) -> Result<[u32; 2]> {
    let most = limit(group, "maxReplicas")?;
    let wanted = number(group, "replicas", 0)?.max(number(group, "minReplicas", 0)?).min(most);
    let is_suspended = flag_at(group, "suspend")?;
    Ok([if is_suspended { 0 } else { wanted }, number(group, "numOfHosts", 1)?])
}

/// The labels that its operator gives a role's pods, and that their terms may count on.
pub(super) fn labels<'a>(
    kind: Kind,
    workload: &'a str,
    role: &'a str,
) -> Vec<(&'static str, &'a str)> {
    match kind {
        JobSet | TrainJob => {
            vec![
                ("jobset.sigs.k8s.io/jobset-name", workload),
                ("jobset.sigs.k8s.io/replicatedjob-name", role),
            ]
        }
        LeaderWorkerSet => vec![("leaderworkerset.sigs.k8s.io/name", workload)],
        RayCluster | RayJob | RayService if role == "head" => {
            vec![
                ("ray.io/cluster", workload),
                ("ray.io/node-type", "head"),
                ("ray.io/group", "headgroup"),
            ]
        }
        RayCluster | RayJob | RayService => {
            vec![
                ("ray.io/cluster", workload),
                ("ray.io/node-type", "worker"),
                ("ray.io/group", role),
            ]
        }
        VolcanoJob => vec![("volcano.sh/job-name", workload), ("volcano.sh/task-spec", role)],
        JAXJob | MPIJob | MXJob | PaddleJob | PyTorchJob | TFJob | XGBoostJob => {
            vec![
                ("training.kubeflow.org/job-name", workload),
                ("training.kubeflow.org/replica-type", role),
            ]
        }
        _ => Vec::new(),
    }
}

/// The first pod template in an object of a kind that is not known.
pub(super) fn find_template<'a>(field: &Field<'a>) -> Option<Field<'a>> {
    if field.is_list() {
        return field.items().ok()?.find_map(|item| find_template(&item));
    }
    let is_container = |it: Field| {
        it.is_map() && ["image", "name"].iter().any(|key| matches!(it.get(key), Ok(Some(_))))
    };
    field.is_map().then(|| field.entries().ok()).flatten()?.find_map(|(key, inner)| match key {
        "containers" if inner.is_list() && inner.items().ok()?.any(is_container) => {
            Some(field.clone())
        }
        "status" | "managedFields" => None,
        _ => find_template(&inner),
    })
}
