---
argument_specs:
  main:
    short_description: Restart the nodes of an RKE2 or k3s cluster, safely and in order
    description:
      - Servers go one at a time, then agents. Each node is checked, drained, restarted, proved and put back in service.
      - A pod that an eviction would hurt stays where containers keep running. Elsewhere, no data or work is lost without your consent.
      - Any failure stops the roll, and running it again resumes it.
    author: The noderoll maintainers
    options:
      rke2_rolling_restart_method:
        description: >-
          V(service) restarts the node's systemd unit, and V(reboot) the host. V(auto) reboots a host that says that it needs it once the tasks
          before the restart have run, and restarts the unit elsewhere.
        type: str
        choices: [service, reboot, auto]
        default: service
      rke2_rolling_restart_timeout:
        description: >-
          The limit for each step of each node, as seconds or text such as V(90s), and for the wait for work that nobody will retry. A node
          whose work outlasts it is deferred. V(0) is no limit.
        type: raw
        default: 10m
      rke2_rolling_restart_max_unavailable:
        description: >-
          How many agents go at once, as a count or a percentage of all nodes. With V(auto) one goes first, and then the plan chooses batches
          of up to a third of them. Servers always go alone.
        type: raw
        default: 1
      rke2_rolling_restart_topology_key:
        description: A node label. Each batch stays within one of its values, and one value is finished before the next. Empty turns that off.
        type: str
        default: topology.kubernetes.io/zone
      rke2_rolling_restart_id:
        description: >-
          What is being rolled out, such as a checksum of the configuration. Nodes already restarted for it are left alone. In a mapping of
          names to ids, each name is kept apart from those of other rolls.
        type: raw
      rke2_rolling_restart_expect_version:
        description: >-
          The version that each node must come back with, such as V(v1.34.4+rke2r1), V(1.34.4) or V("1.34") in quotes. The plan refuses a
          downgrade, a skipped minor version, and agents ahead of their servers.
        type: raw
      rke2_rolling_restart_only_if:
        description: Restart only the nodes that have one of these reasons, out of V(version), V(config), V(certificates) and V(reboot_required).
        type: list
        elements: str
      rke2_rolling_restart_finish_by:
        description: >-
          A duration such as V(4h), a time of day such as V(05:30 Europe/Berlin), or a timestamp. Without a zone, the controller's holds. After
          the first node, none starts that would end later. The rest are deferred to the next run.
        type: raw
      rke2_rolling_restart_window:
        description: >-
          Days, a start, an end and a zone, such as V(Sat,Sun 22:00-05:00 Europe/Berlin). Outside it every node is deferred. Inside it, its
          end counts as O(rke2_rolling_restart_finish_by).
        type: raw
      rke2_rolling_restart_etcd_snapshot:
        description: Take one etcd snapshot before the first server goes.
        type: bool
        default: false
      rke2_rolling_restart_resume_within:
        description: An unfinished roll that has been idle for longer is not resumed. V(0) never resumes.
        type: raw
        default: 12h
      rke2_rolling_restart_take_over:
        description: Adopt another run's claims, although they are live.
        type: bool
        default: false
      rke2_rolling_restart_claim_for:
        description: >-
          How long a drained node's claim stays live. Empty means three timeouts, or in a batch five for each round of forks, and at least 30 minutes.
        type: raw
      rke2_rolling_restart_waive:
        description: Steps that a node still needs from a stopped roll, and that this run may skip.
        type: list
        elements: str
        choices: [reboot, before_restart_tasks, verify_tasks, after_restart_tasks, version]
      rke2_rolling_restart_skip_checks:
        description: >-
          Any of V(health), V(storage), V(quorum), V(version), V(host) and V(api). V(storage) is the wait for Longhorn, Rook's Ceph and CloudNativePG.
          V(host) is the check that the node can start again.
          V(api) is for expired certificates; it restarts every node, one at a time and undrained, and proves them afterwards.
        type: list
        elements: str
        choices: [health, storage, quorum, version, host, api]
      rke2_rolling_restart_diagnostics_dir:
        description: The folder on the controller that gets the diagnostics file of a failed step.
        type: str
        default: ~/.ansible/noderoll-diagnostics
      rke2_rolling_restart_report_file:
        description: A file on the controller that gets the report as JSON, however the run ends.
        type: str
      rke2_rolling_restart_require_complete:
        description: Fail a run that has deferred a node, or that leaves one without what was asked.
        type: bool
        default: false
      rke2_rolling_restart_become:
        description: Whether the role's own tasks become root on the hosts. They never do on the controller.
        type: bool
        default: true
      rke2_rolling_restart_node_name:
        description: The Node's name, where the host cannot tell. Defaults to C(rke2_node_name).
        type: str
      rke2_rolling_restart_data_dir:
        description: The data folder of RKE2 or k3s. Defaults to C(rke2_data_path), else the configured or usual one.
        type: str
      rke2_rolling_restart_service:
        description: The systemd unit, instead of the one that is found.
        type: str
      rke2_rolling_restart_restart_command:
        description: >-
          A program and its arguments, run on the host instead of restarting the unit. Not together with the variable for the unit.
          A host without systemd needs one.
        type: list
        elements: str
      rke2_rolling_restart_reboot_command:
        description: For a reboot, the shell command to run instead of C(shutdown -r now).
        type: str
      rke2_rolling_restart_kubeconfig:
        description: A kubeconfig on the controller, as a path or a mapping. With it, the API work runs there.
        type: raw
        no_log: true
      rke2_rolling_restart_context:
        description: The kubeconfig's context.
        type: str
      rke2_rolling_restart_apiserver_port:
        description: The port of each server's own API server, instead of the one that is read on the servers.
        type: raw
      rke2_rolling_restart_drain:
        description: >-
          V(auto) moves the pods that can move without harm, and lets the others stay. It empties the node for a reboot, the method V(auto), a
          new minor version, or tasks before the restart. V(movable) says that those tasks leave containers running. V(true) always empties
          the node, and V(false) only cordons it. Defaults to V(auto), or to V(false) where C(rke2_drain_node_during_upgrade) is false.
        type: raw
      rke2_rolling_restart_delete_emptydir_data:
        description: >-
          Whose emptyDir data may be deleted. V(auto) covers only scratch space, V(true) all, and V(false) none. A list of label selectors
          covers the pods that match one of them, besides scratch space. The plan prints the list that a roll needs.
        type: raw
        default: auto
      rke2_rolling_restart_force:
        description: >-
          Evict pods that no controller will replace, and work that nobody will retry. V(true), or a list of label selectors. The plan prints
          the list that a roll needs.
        type: raw
        default: false
      rke2_rolling_restart_disable_eviction:
        description: Delete pods instead of evicting them. This ignores disruption budgets.
        type: bool
        default: false
      rke2_rolling_restart_ignore_daemonsets:
        description: Pass over the pods of DaemonSets. With V(false) they block the drain.
        type: bool
        default: true
      rke2_rolling_restart_grace_period:
        description: The time that each pod gets to stop, instead of its own.
        type: raw
      rke2_rolling_restart_pod_selector:
        description: A label selector. Only the pods that match are drained.
        type: str
      rke2_rolling_restart_skip_wait_for_delete_timeout:
        description: Pass over pods whose deletion is overdue by more than this.
        type: raw
      rke2_rolling_restart_kubectl_args:
        description: Flags of C(kubectl drain), which override the variables above. An unknown flag is an error. Defaults to C(rke2_drain_additional_args).
        type: raw
      rke2_rolling_restart_uncordon_on_failure:
        description: Put the node back in service when its drain fails.
        type: bool
        default: true
      rke2_rolling_restart_keep_available:
        description: >-
          Keep as many pods of each workload ready as its budget or its own rollout would. V(auto) accepts only the interruptions that cannot be
          avoided, which the plan lists. V(true) refuses those too. V(false) evicts all at once.
        type: raw
        default: auto
      rke2_rolling_restart_surge:
        description: >-
          Have the only replica of a Deployment Ready elsewhere before its old pod goes. V(auto) does that where the node must be empty and it
          is safe, V(true) also where the pod could stay, and V(false) never.
        type: raw
        default: auto
      rke2_rolling_restart_evict_last:
        description: Label selectors, each a later wave of the drain.
        type: list
        elements: str
      rke2_rolling_restart_let_finish:
        description: Label selectors for pods that are waited for instead of evicted.
        type: list
        elements: str
        default: [helmcharts.helm.cattle.io/chart]
      rke2_rolling_restart_let_finish_jobs:
        description: Names of Jobs whose pods are waited for instead of evicted. A name may end in C(*).
        type: list
        elements: str
        default: [helm-install-*, helm-delete-*]
      rke2_rolling_restart_wait_for_volume_detach:
        description: End the drain only when the moved pods' volumes are detached. Defaults to V(true) unless the method is V(service).
        type: bool
      rke2_rolling_restart_load_balancer_delay:
        description: Take each node out of external load balancers with its cordon, and restart it no sooner than this. V(0) sets no label.
        type: raw
        default: 0
      rke2_rolling_restart_wait:
        description: Wait for health before each node. V(false) judges once.
        type: bool
        default: true
      rke2_rolling_restart_stable_for:
        description: How long the cluster must stay healthy after each restart, and how long a gate with C(after_cordon) must stay open after each cordon.
        type: raw
        default: 0
      rke2_rolling_restart_health_scope:
        description: V(affected) judges only the nodes, the node's own pods and the owners of the moved pods.
        type: str
        choices: [cluster, affected]
        default: cluster
      rke2_rolling_restart_health_namespaces:
        description: Judge only these namespaces.
        type: list
        elements: str
      rke2_rolling_restart_health_exclude_namespaces:
        description: Namespaces that are not judged.
        type: list
        elements: str
      rke2_rolling_restart_health_exclude_selector:
        description: A label selector for pods and workloads that are not judged.
        type: str
      rke2_rolling_restart_tolerate_existing:
        description: Accept a cluster that is no worse than before.
        type: bool
        default: false
      rke2_rolling_restart_gates:
        description: Conditions on any resource, or Prometheus queries, that must hold too, as in the module's option C(gates).
        type: list
        elements: dict
        no_log: true
      rke2_rolling_restart_accept_changes:
        description: Condition types, taint keys and resource names of a node that may be worse after its restart, and static pods that may be gone.
        type: list
        elements: str
      rke2_rolling_restart_before_drain_tasks:
        description: A task file that runs before the node is checked and drained.
        type: str
      rke2_rolling_restart_before_restart_tasks:
        description: A task file that runs between the drain and the restart.
        type: str
      rke2_rolling_restart_verify_tasks:
        description: A task file that runs once the node is proved, while it is still cordoned. If it fails, the next run repeats it with no second restart.
        type: str
      rke2_rolling_restart_after_restart_tasks:
        description: A task file that runs once the node is proved and back in service. No other node goes until it has passed.
        type: str
      rke2_rolling_restart_rollback_tasks:
        description: >-
          A task file that runs on a node whose turn began and did not finish. The variable C(rke2_rolling_restart_reached) says how far it
          got. A node that did not come back, or failed its C(verify_tasks), is then restarted again and put back in service.
        type: str
