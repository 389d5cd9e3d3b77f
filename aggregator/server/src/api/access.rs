//! Who may call each method. One that is not listed is refused to everyone.

use muster_fleet::state::Role::{self, Admin, Join, Reporter, Scheduler, Viewer};

#[derive(Clone, Copy)]
pub enum Access {
    /// No credential is needed.
    Public,
    /// Any token, or a node's certificate.
    Known,
    /// A token with this role, or one that includes it.
    Token(Role),
    /// A node's certificate.
    Node,
}

use Access::{Known, Node, Public, Token};

/// `role` is the caller's, if it is known yet.
pub fn to(path: &str, role: Option<Role>) -> Option<Access> {
    // A reporter's grpcurl must learn the shape of its call.
    let reflection = Token(role.filter(|role| *role == Reporter).unwrap_or(Viewer));
    Some(match path.strip_prefix("/muster.v1.").unwrap_or(path) {
        "/grpc.health.v1.Health/Check" => Public,
        "/grpc.health.v1.Health/Watch" => Public,
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo" => reflection,
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo" => reflection,

        "AgentService/Attach" => Node,
        "AgentService/ReportSections" => Node,
        "AgentService/FetchSection" => Node,
        "AgentService/ReportInventory" => Token(Reporter),
        "AgentService/ImportNodeFeatures" => Token(Admin),

        "NodeService/ListNodes" => Token(Viewer),
        "NodeService/GetNode" => Token(Viewer),
        "NodeService/WatchNodes" => Token(Viewer),
        "NodeService/ListNodeChanges" => Token(Viewer),
        "NodeService/ListAwaitedNodes" => Token(Viewer),
        "NodeService/EditNodes" => Token(Admin),
        "NodeService/DeleteNode" => Token(Admin),
        "NodeService/HandOverNode" => Token(Admin),

        "HardwareService/ListDrift" => Token(Viewer),
        "HardwareService/ListHardwareClasses" => Token(Viewer),
        "HardwareService/CompareNodes" => Token(Viewer),
        "HardwareService/ListOutliers" => Token(Viewer),
        "HardwareService/GetCpuBaseline" => Token(Viewer),
        "HardwareService/FindParts" => Token(Viewer),
        "HardwareService/AcceptHardware" => Token(Admin),

        "HealthService/ListFindings" => Token(Viewer),
        "HealthService/ListLemons" => Token(Viewer),
        "HealthService/ListAlarms" => Token(Viewer),
        "HealthService/ConfirmAlarm" => Token(Admin),

        "RuleService/ListRules" => Token(Viewer),
        "RuleService/GetRule" => Token(Viewer),
        "RuleService/GetRollout" => Token(Viewer),
        "RuleService/ExplainKey" => Token(Viewer),
        "RuleService/ApplyRules" => Token(Admin),
        "RuleService/DeleteRules" => Token(Admin),
        "RuleService/RollbackRule" => Token(Admin),

        "PlacementService/Place" => Token(Viewer),
        "PlacementService/BatchPlace" => Token(Viewer),
        "PlacementService/ListBindings" => Token(Viewer),
        "PlacementService/WatchBindings" => Token(Viewer),
        "PlacementService/ListViolations" => Token(Viewer),
        "PlacementService/ListDevices" => Token(Viewer),
        "PlacementService/ListDefinitions" => Token(Viewer),
        "PlacementService/ListCapacity" => Token(Viewer),
        "PlacementService/PreviewDrain" => Token(Viewer),
        "PlacementService/Bind" => Token(Scheduler),
        "PlacementService/BatchBind" => Token(Scheduler),
        "PlacementService/Release" => Token(Scheduler),
        "PlacementService/RenewLease" => Token(Scheduler),

        "SettingsService/GetSettings" => Token(Viewer),
        "SettingsService/EditSettings" => Token(Admin),

        "TrustService/GetCaller" => Known,
        "TrustService/Join" => Token(Join),
        // Its credential is in the request, for Kubernetes to check.
        "TrustService/JoinFromPod" => Public,
        "TrustService/RenewCertificate" => Node,
        "TrustService/ListEnrolments" => Token(Viewer),
        "TrustService/ListTokens" => Token(Admin),
        "TrustService/CreateToken" => Token(Admin),
        "TrustService/DeleteToken" => Token(Admin),
        "TrustService/RevokeNode" => Token(Admin),

        _ => return None,
    })
}
