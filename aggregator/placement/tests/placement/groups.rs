//! Operators' kinds, whose roles are placed together.

use muster_placement::manifest::{self, Object, read_cluster};
use muster_placement::{Index, Workload};

use crate::{CONTEXT, nodes, place, racks, try_workload, with_gpus, workload};

/// `POD` in `spec` stands for a template of 8 GPUs.
fn object(version: &str, kind: &str, spec: &str) -> String {
    let spec = spec.replace("POD", &format!("{{spec: {{{}}}}}", with_gpus(8)));
    format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: w}}\nspec: {spec}\n")
}

fn roles(workload: &Workload) -> String {
    Vec::from_iter(workload.roles.iter().map(|role| format!("{}:{}", role.name, role.count())))
        .join(" ")
}

fn with(definition: &str) -> Index {
    read_cluster(&(racks("a1:8 a2:8 a3:8") + definition)).unwrap()
}

const RAY: &str = "{headGroupSpec: {template: POD}, workerGroupSpecs: [
    {groupName: big, replicas: 2, numOfHosts: 2, template: POD}, {groupName: auto, minReplicas: 1, template: POD}]}";

#[test]
fn each_kind_has_its_roles_and_counts() {
    let job = "{name: run, replicas: 2, template: {spec: {parallelism: 4, completions: 3, template: POD}}}";
    for (version, kind, spec, expected) in [
        ("ray.io/v1", "RayCluster", RAY, "head:1 big:4 auto:1"),
        ("ray.io/v1", "RayJob", &format!("{{rayClusterSpec: {RAY}}}"), "head:1 big:4 auto:1"),
        ("ray.io/v1", "RayService", &format!("{{rayClusterConfig: {RAY}}}"), "head:1 big:4 auto:1"),
        ("jobset.x-k8s.io/v1alpha2", "JobSet", &format!("{{replicatedJobs: [{job}]}}"), "run:6"),
        (
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            "{replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: POD}}",
            "leader:2 worker:4",
        ),
        (
            "batch.volcano.sh/v1alpha1",
            "Job",
            "{tasks: [{name: ps, replicas: 2, template: POD}]}",
            "ps:2",
        ),
        (
            "batch.volcano.sh/v1alpha1",
            "CronJob",
            "{jobTemplate: {spec: {tasks: [{name: t, template: POD}]}}}",
            "t:1",
        ),
        (
            "kubeflow.org/v1",
            "PyTorchJob",
            "{pytorchReplicaSpecs: {Master: {template: POD}, Worker: {replicas: 3, template: POD}}}",
            "master:1 worker:3",
        ),
        (
            "kubeflow.org/v2beta1",
            "MPIJob",
            "{mpiReplicaSpecs: {Launcher: {template: POD}}}",
            "launcher:1",
        ),
    ] {
        assert_eq!(roles(&workload(&object(version, kind, spec))), expected, "{kind}");
    }
}

#[test]
fn a_group_that_lacks_room_names_the_role() {
    let answer = place(&with(""), &workload(&object("ray.io/v1", "RayCluster", RAY)));
    assert_eq!((answer.placed_replicas(), answer.requested_replicas), (3, 6));
    assert!(answer.message.unwrap().starts_with("big: 0/3 nodes are available"));
}

#[test]
fn a_train_job_is_read_with_its_runtime() {
    let version = "trainer.kubeflow.org/v1alpha1";
    let runtime = "{mlPolicy: {numNodes: 1}, template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: POD}}}]}}}";
    let trainer = "{numNodes: 6, resourcesPerNode: {limits: {nvidia.com/gpu: 4}}}";
    let job = workload(&object(
        version,
        "TrainJob",
        &format!("{{runtimeRef: {{name: w}}, trainer: {trainer}}}"),
    ));
    let answer = place(&with(&object(version, "ClusterTrainingRuntime", runtime)), &job);
    assert_eq!((answer.all_fit(), answer.seats.len()), (true, 6));
    let alone = with("")
        .place(&job, Default::default())
        .map_or_else(|why| why.to_string(), |it| it.message.unwrap());
    assert!(alone.contains("ClusterTrainingRuntime"), "{alone}");
}

#[test]
fn a_machine_requests_what_its_launcher_would() {
    let domain = "{cpu: {cores: 4}, memory: {guest: 8Gi}, devices: {gpus: [{name: g, deviceName: nvidia.com/gpu}]}}";
    let machine = workload(&object(
        "kubevirt.io/v1",
        "VirtualMachine",
        &format!("{{template: {{spec: {{domain: {domain}}}}}}}"),
    ));
    let requests = with("").resolve(&machine).unwrap().roles[0].pod.requests();
    let requests: Vec<_> =
        requests.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
    assert_eq!(requests, ["cpu=400m", "memory=8480Mi", "nvidia.com/gpu=1"]);
}

#[test]
fn exclusive_groups_get_a_rack_each() {
    let set = object(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        "{replicas: 2, leaderWorkerTemplate: {size: 2, workerTemplate: POD}}",
    );
    let set = set.replace(
        "{name: w}",
        "{name: w, annotations: {leaderworkerset.sigs.k8s.io/exclusive-topology: rack}}",
    );
    let on = |fleet| place(&read_cluster(&racks(fleet)).unwrap(), &workload(&set));
    assert_eq!(nodes(&on("a1:8 a2:8 a3:8 a4:8 b1:8 b2:8")), "b1 a1 b2 a2");
    assert!(!on("a1:8 a2:8 a3:8 a4:8 b1:8").all_fit());
}

#[test]
fn an_unknown_kind_tells_of_its_pod_template() {
    let unread = |spec| match manifest::read(&object("example.com/v1", "Swarm", spec), CONTEXT)
        .unwrap()
        .remove(0)
    {
        Object::Other { unread, .. } => unread.map(|error| error.to_string()),
        other => panic!("{other:?}"),
    };
    assert!(unread("{bees: [{template: POD}]}").unwrap().contains("spec.bees[0].template.spec"));
    assert_eq!(unread("{containers: 3}"), None);
    let twice = object(
        "batch.volcano.sh/v1alpha1",
        "Job",
        "{tasks: [{name: a, template: POD}, {name: a, template: POD}]}",
    );
    assert!(try_workload(&twice).unwrap_err().contains("given twice"));
}

fn requests(index: &Index, workload: &Workload) -> String {
    let requests = index.resolve(workload).unwrap().roles[0].pod.requests();
    Vec::from_iter(requests.iter().map(|(name, amount)| format!("{name}={amount}"))).join(" ")
}

#[test]
fn what_an_operator_adds_to_a_pod_counts() {
    let ray = |more: &str| {
        workload(&object("ray.io/v1", "RayCluster", &RAY.replacen('{', &format!("{{{more}, "), 1)))
    };
    assert_eq!(
        requests(&with(""), &ray("enableInTreeAutoscaling: true")),
        "cpu=500m memory=512Mi nvidia.com/gpu=8"
    );
    let own =
        ray("enableInTreeAutoscaling: true, autoscalerOptions: {resources: {limits: {cpu: 2}}}");
    assert_eq!(requests(&with(""), &own), "cpu=2 nvidia.com/gpu=8");

    let version = "trainer.kubeflow.org/v1alpha1";
    let runtime =
        "{template: {spec: {replicatedJobs: [{name: node, template: {spec: {template: POD}}}]}}}";
    let job = object(
        version,
        "TrainJob",
        "{runtimeRef: {name: w}, trainer: {resourcesPerNode: {requests: {cpu: 4}}}}",
    );
    assert_eq!(
        requests(&with(&object(version, "ClusterTrainingRuntime", runtime)), &workload(&job)),
        "cpu=4 nvidia.com/gpu=8"
    );

    let machine = object(
        "kubevirt.io/v1",
        "VirtualMachineInstance",
        "{architecture: arm64, domain: {memory: {guest: 1Gi}}}",
    );
    assert_eq!(
        place(&with(""), &workload(&machine)).nearest[0].failures[0].wanted,
        "kubernetes.io/arch=arm64"
    );
}

#[test]
fn a_misspelt_count_or_annotation_shrinks_no_job() {
    let annotated = "{tasks: [{template: {metadata: {annotations: {kueue.x-k8s.io/podset-requierd-topology: rack}}, spec: {containers: [{name: c}]}}}]}";
    for (version, kind, spec, meant) in [
        ("ray.io/v1", "RayCluster", &*RAY.replace("replicas", "replcas"), "replicas"),
        ("ray.io/v1", "RayCluster", &RAY.replace("Specs", "Spec"), "workerGroupSpecs"),
        (
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            "{leaderWorkerTemplate: {sise: 3, workerTemplate: POD}}",
            "size",
        ),
        (
            "trainer.kubeflow.org/v1alpha1",
            "TrainJob",
            "{runtimeRef: {name: w}, trainer: {numNode: 4}}",
            "numNodes",
        ),
        ("batch.volcano.sh/v1alpha1", "Job", annotated, "kueue.x-k8s.io/podset-required-topology"),
    ] {
        let error = try_workload(&object(version, kind, spec)).unwrap_err();
        assert!(error.contains(&format!("did you mean {meant:?}")), "{error}");
    }
}
