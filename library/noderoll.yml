---
DOCUMENTATION:
  module: noderoll
  short_description: Check, drain, restart and prove Kubernetes nodes
  version_added: 0.1.0
  author: The noderoll maintainers (!UNKNOWN)  # Ansible's mark for an author with no GitHub account.
  description:
    - Rolls a Kubernetes node in one task, or in steps with your own tasks between them.
    - A static binary. It needs no Python, kubectl or shared library on the target.
    - A duration is a number of seconds, or text such as V(90s) or V(5m). An empty or null option counts as not given.
    - Options that a state has no use for are accepted, so that one set can serve as C(module_defaults). One whose absence makes the state
      less safe, such as O(gates) with V(cordoned), gives a warning.
    - Each connection option is also read from its C(K8S_AUTH_*) variable on the target, as in kubernetes.core.
  attributes:
    check_mode:
      description: Runs the checks, asks the server for a dry run of the cordon and each eviction, and writes nothing.
      support: full
    diff_mode:
      description: Shows the cordon, and the pods that leave.
      support: full
  options:
    state:
      description:
        - What to do. V(cordon), V(uncordon) and V(drain) are kubernetes.core's words for V(cordoned), V(uncordoned) and V(drained).
        - V(healthy) waits until every node, pod and workload is healthy. It changes nothing.
        - V(cordoned) and V(uncordoned) act as kubectl does. V(uncordoned) lifts anyone's cordon, and proves nothing.
        - V(drained) cordons, evicts, and waits until the pods are gone.
        - V(prepared) checks that the node may go, claims it, records what runs on it, and drains it.
        - V(confirmed) asks again whether the node may be restarted now, and passes once for each claim. Run it just before the restart,
          whenever tasks of your own or other nodes' drains came after V(prepared).
        - V(restarted) restarts the service on the host where it runs, or runs O(restart_command). It needs no credentials.
        - V(proved) is the first half of V(restored). It keeps the cordon and the claim, so that tasks of your own can try the node. See O(tasks).
        - V(restored) proves that the node is back, waits for its own pods, lifts the roll's cordon, waits for the cluster, and ends the claim.
        - V(finished) ends a claim that V(restored) has kept for the tasks after the restart. See O(tasks).
        - V(rolled) is V(prepared), V(restarted) and V(restored) in one task.
        - V(halted) marks the claims of O(holder) as failed, so that its calls stop and the next run adopts them at once. Use it in a C(rescue).
          Prepared nodes stay cordoned; nodes that were only reserved for a batch are let go.
        - V(deferred) ends a run that leaves some of O(nodes) for later. The next run of the same job goes on from there, whatever O(resume_within) says.
        - V(released) abandons a roll, or one node's part in it. It clears the claims, lifts their cordons, and keeps the ids of finished nodes.
          With O(roll_id) it clears all that is stored for that id and nothing else, and with O(holder) it keeps off other runs' live claims.
        - V(planned) rehearses the roll for all nodes, for O(nodes) or for O(name). It changes nothing.
        - V(inspected) returns the host's node name, service, roles and kubeconfig path, and its reasons for a restart. It changes nothing.
        - V(snapshotted) takes a snapshot of etcd with RKE2's or k3s's own program, on the server where it runs.
        - V(paused), with a O(reason), keeps every run from starting a node until V(resumed). Nodes that are out are finished.
        - V(parked) cordons a node, empties it by a roll's rules if it is Ready, and labels it so that rolls and health checks pass it over.
          V(unparked) removes that label, and lifts the cordon unless a roll or someone else has set it.
        - V(continued) and V(closed) are private to the role. They take the next step of a turn, and record the end of a run.
        - V(status) tells how each roll stands, whether rolls are paused, and the last failure. It changes nothing.
      type: str
      required: true
      choices: [healthy, cordoned, uncordoned, drained, prepared, confirmed, restarted, proved, restored, finished, rolled, halted, deferred, released,
                planned, inspected, snapshotted, paused, resumed, parked, unparked, status, continued, closed, cordon, uncordon, drain]
    name:
      description: The Node. Case does not matter. For V(rolled) without O(restart_command), it defaults to the host's own.
      type: str
      aliases: [node]
    timeout:
      description:
        - A duration that covers the whole call; V(0) is no limit. A failed call takes up to 10 s more to clean up and gather its diagnosis.
        - The waits of O(keep_available=auto) are added to it.
      type: str
      default: "600"
    diagnostics_file:
      description: On failure, this file on the target gets every finding, with container states and events, as versioned JSON.
      type: path
    progress_file:
      description: This file on the target gets a line, a UTC time and a text, whenever what the call waits for changes.
      type: path

    kubeconfig:
      description:
        - A path, a list of paths (also joined by C(:)), or the kubeconfig itself as a mapping. At most 16 MiB.
        - Without it, C(KUBECONFIG), C(~/.kube/config), the RKE2, k3s and kubeadm admin files, and the in-cluster account are tried in that order.
      type: raw
    context:
      description: The kubeconfig's context, instead of its current one.
      type: str
    host:
      description: The API server's URL.
      type: str
    api_key:
      description: A bearer token.
      type: str
    username:
      description: A user for basic authentication, which some API gateways take.
      type: str
    password:
      description: The password of O(username).
      type: str
    ca_cert:
      description: The certificate authority of the API server, as a PEM file.
      type: path
      aliases: [ssl_ca_cert]
    client_cert:
      description: A client certificate, as a PEM file.
      type: path
      aliases: [cert_file]
    client_key:
      description: The key of O(client_cert), as a PEM file.
      type: path
      aliases: [key_file]
    validate_certs:
      description: Whether to verify the API server's certificate. Without it, the kubeconfig decides.
      type: bool
      aliases: [verify_ssl]
    proxy:
      description: The URL of an HTTP, HTTPS or SOCKS5 proxy. Without it, the kubeconfig's is used, else C(HTTPS_PROXY), which never applies to loopback.
      type: str
    no_proxy:
      description: Hosts, domains and networks that are reached without the proxy, joined by commas. It replaces C(NO_PROXY).
      type: str
    proxy_headers:
      description: As in kubernetes.core. C(proxy_basic_auth) or C(basic_auth), as V(user:password), is sent to the proxy. C(user_agent) has no effect.
      type: dict
    persist_config:
      description: Accepted for kubernetes.core's sake. The kubeconfig is never written.
      type: bool
    impersonate_user:
      description: The user to act as.
      type: str
    impersonate_groups:
      description: The groups to act as.
      type: list
      elements: str

    wait:
      description:
        - Whether to wait for health, for gates, and for other nodes that are down.
        - V(false) judges once, in V(healthy), V(planned) and before a restart.
      type: bool
      default: true
    stable_for:
      description:
        - How long the cluster must stay healthy, in V(healthy) and after a restart. A relapse starts the time again.
        - Also how long a gate with O(gates[].after_cordon) must stay open after the cordon.
      type: str
      default: "0"
    health_namespaces:
      description: Judge only these namespaces. Without it, all count.
      type: list
      elements: str
    health_exclude_namespaces:
      description: Namespaces that are not judged.
      type: list
      elements: str
    health_exclude_selector:
      description: A label selector for pods and workloads that are not judged.
      type: str
    health_scope:
      description: In a roll, V(affected) judges only the nodes, the target's pods and the owners of the evicted pods, and lists the rest.
      type: str
      choices: [cluster, affected]
      default: cluster
    tolerate_existing:
      description: In a roll, accept a cluster that is no worse than before, counted by owner. The target itself is never excused afterwards.
      type: bool
      default: false
    gates:
      description:
        - Conditions that must hold too, wherever health is judged.
        - One on a resource has a O(gates[].kind), and a O(gates[].condition) or a O(gates[].field).
        - One on Prometheus has a O(gates[].query), and a O(gates[].url) or a O(gates[].service).
      type: list
      elements: dict
      suboptions:
        api_version:
          description: Such as V(longhorn.io/v1beta2).
          type: str
          default: v1
        kind:
          description: Such as V(Volume).
          type: str
        namespace:
          description: Without it, all namespaces. A O(gates[].service) needs it.
          type: str
        name:
          description: Without it, every object of the kind.
          type: str
        selector:
          description: A label selector for the objects.
          type: str
        where:
          description: A mapping from fields to values. Only the objects that have those values are judged.
          type: dict
        condition:
          description: A condition that must be True, such as V(Ready), or have another status, such as V(Degraded=False).
          type: str
        field:
          description: A JSONPath, such as V(.status.robustness).
          type: str
        equals:
          description: The value that O(gates[].field) must have, or a list of the values that pass.
          type: raw
        allow_empty:
          description: Pass when there is no such object, O(gates[].where) matches none, or O(gates[].query) names a metric that has no series.
          type: bool
          default: false
        query:
          description: A PromQL query. The gate is closed while it returns any series, or cannot be asked.
          type: str
        url:
          description: The URL of Prometheus, which may hold a login and a path prefix.
          type: str
        service:
          description: Prometheus's Service as V(NAME:PORT) or V(https:NAME:PORT), with any path prefix after it. It is asked through the API server.
          type: str
        token:
          description: A bearer token for O(gates[].url).
          type: str
        ca_cert:
          description: The certificate authority of O(gates[].url), as a PEM file.
          type: path
        validate_certs:
          description: Whether to verify the certificate of O(gates[].url), as is the default.
          type: bool
        after_cordon:
          description:
            - It must also hold, for O(stable_for), between the cordon and the first eviction, or the restart of a node that is not drained.
            - V(drained) judges only such gates.
          type: bool
          default: false

    force:
      description:
        - Consent to removing pods that no controller will replace, and in a roll to the loss of work that nobody will retry.
        - V(true), V(false), or a list of label selectors. These may also test C(metadata.namespace) and C(metadata.name).
      type: raw
      default: false
    delete_emptydir_data:
      description:
        - Consent to removing pods with an emptyDir volume, whose data is lost. It takes the values of O(force), and V(auto).
        - V(auto) covers only scratch, such as an emptyDir in memory or under C(/tmp). A list covers scratch too.
        - The default is V(auto) in a roll, and V(false) in V(drained).
      type: raw
    disable_eviction:
      description: Delete pods instead of evicting them. This ignores disruption budgets.
      type: bool
      default: false
    ignore_daemonsets:
      description: Pass over the pods of DaemonSets. With V(false) they block the drain.
      type: bool
      default: true
    grace_period:
      description: The time that each pod gets to stop. Without it, or with V(-1), the pod's own.
      type: str
    pod_selector:
      description: A label selector. Only the pods that match are drained.
      type: str
    pod_selectors:
      description: kubernetes.core's form of O(pod_selector). A pod must match them all.
      type: list
      elements: str
      aliases: [label_selectors]
    skip_wait_for_delete_timeout:
      description: Pass over pods whose deletion is overdue by more than this duration. V(0) never does.
      type: str
    delete_options:
      description:
        - kubernetes.core's form of the drain options, with C(force), C(delete_emptydir_data), C(disable_eviction), C(ignore_daemonsets),
          C(terminate_grace_period), C(wait_timeout) (which is O(timeout)) and C(wait_sleep) (which has no effect).
      type: dict
    kubectl_args:
      description:
        - The flags of C(kubectl drain), as one text or a list, such as V(--force --grace-period=30). An unknown flag is an error.
        - They override the options of the same name, and C(--timeout) limits the drain alone.
      type: raw
    uncordon_on_failure:
      description: After a failed or interrupted drain, undo the cordon and the claim that this call made.
      type: bool
      default: true
    keep_available:
      description:
        - Keep as many ready pods of each workload as its own rollout would, and move webhooks apart from their clients.
        - V(auto) accepts only the interruptions that cannot be avoided. Its waits, up to half of O(timeout) or 5 minutes, are added to that.
        - V(true) refuses those too, before the cordon. V(false) evicts all at once.
        - The default is V(auto) in a roll, and V(false) in V(drained).
      type: raw
    surge:
      description:
        - Move the only replica of a Deployment by restarting its rollout, so that the new pod is Ready elsewhere before the old one goes.
        - V(auto) does so only where the node must be empty, and V(true) also where the pod could stay. Neither does where it is unsafe.
        - The default is V(auto) in a roll, and V(false) in V(drained).
      type: raw
    evict_last:
      description: Label selectors, each a later wave. Pods that match none leave first, and each wave starts when the one before is gone.
      type: list
      elements: str
    let_finish:
      description: Label selectors for pods that are waited for instead of evicted.
      type: list
      elements: str
    let_finish_jobs:
      description: Names of Jobs whose pods are waited for instead of evicted. A name may end in C(*).
      type: list
      elements: str
    wait_for_volume_detach:
      description: End the drain only when the evicted pods' volumes are detached from the node.
      type: bool
      default: false

    service:
      description:
        - The systemd unit, or the script of OpenRC. Only a unit can be restarted without O(restart_command).
        - Without it, the active one of rke2-server, rke2-agent, k3s, k3s-server, k3s-agent, k3s-node and kubelet, else the one that is
          starting, failed or enabled.
      type: str
    restart_command:
      description:
        - A program and its arguments, run without a shell instead of restarting the service. It may return early, or act on another machine.
        - With it, V(inspected) and V(snapshotted) also read a host on which no service is found. They do not run it.
        - At the deadline or on a signal, it and its children get SIGTERM, and half a second later SIGKILL.
      type: list
      elements: str
    data_dir:
      description: The data folder of RKE2 or k3s, where the node's name and etcd are looked for. Without it, the configured or usual one.
      type: path
    restarted_at:
      description: For V(proved) and V(restored), the RV(restarted_at) that V(restarted) returned. Without it, a new boot ID or Starting Event is the proof.
      type: str
    expect_reboot:
      description:
        - The restart is a reboot, so only a new boot ID proves it.
        - Give it to V(planned) and V(prepared) too. The claim then needs a reboot, and a node that was only restarted is not passed over.
        - V(auto) is for a run that decides after the drain. It reboots if V(prepared) returns that in RV(owed), or if it finds a need, and then
          gives V(true) to V(confirmed) alone.
      type: raw
      default: false
    expect_version:
      description:
        - The Kubernetes version that the node must run after its restart, such as V(v1.34.4+rke2r1), V(1.34.4) or V(1.34).
        - Unless its kubelet and, on a server, its control-plane pods do, the node stays cordoned, with code 13.
        - A downgrade, a skipped minor version and an agent ahead of a server give code 15 beforehand. See O(skip_checks).
      type: raw
    only_if:
      description:
        - Restart a node only for one of these reasons. A node at which a roll has stopped is always finished.
        - V(version) is that it does not yet run O(expect_version). V(config) is that the product's configuration or binary changed after its
          process started. V(certificates) is that a restart would renew one. V(reboot_required) is that the operating system asks for a reboot.
        - V(updates) is that packages are due. Only the playbook C(noderoll.k8s.patch) judges it.
        - V(reboot_required) needs O(expect_reboot), or for V(rolled) a O(restart_command) that reboots.
        - V(rolled) reads its own host. V(planned) and V(prepared) need O(reasons) for all but V(version).
      type: list
      elements: str
      choices: [version, config, certificates, reboot_required, updates]
    reasons:
      description: A mapping from each node to the RV(reasons) that V(inspected) returned there. With V(config), no earlier restart of the node counts.
      type: dict
    apiserver_port:
      description:
        - The port of each server's own API server.
        - Without it, V(rolled) on a server takes that of its host. Otherwise it is the kubeconfig's port where that points at a node or at
          loopback, else 6443.
      type: int

    drain:
      description:
        - V(auto) moves the pods that can move without harm, and lets the others stay where the restart leaves containers running.
        - It empties the node for O(expect_reboot), for a new minor version in O(expect_version), and for O(tasks) before the restart.
          V(movable) is V(auto) for such tasks that leave containers running.
        - Both move no pod if no other node can take one, or if the target is not Ready.
        - V(true) always empties the node. V(false) only cordons.
      type: raw
      default: auto
    max_unavailable:
      description:
        - How many nodes may be out at once, as a count or as a percentage of all nodes, rounded down and at least 1. Servers always go alone.
        - V(auto) is a third of the agents. The plan then takes one agent first, and puts together those that do not wait for the same workload.
      type: str
      default: "1"
    topology_key:
      description: A node label. The plan keeps each batch within one of its values, and finishes one value before the next. Empty turns that off.
      type: str
      default: topology.kubernetes.io/zone
    load_balancer_delay:
      description:
        - Label the node C(node.kubernetes.io/exclude-from-external-load-balancers) when it is taken out, and restart it no sooner than this.
        - The label is removed again when the node is back, unless it was there before.
      type: str
      default: "0"
    batch:
      description: Nodes to be claimed and cordoned together with O(name). Each still needs its own calls, with the same O(holder).
      type: list
      elements: str
    nodes:
      description:
        - The nodes of this run, in order. V(planned) rehearses these.
        - With it, V(prepared), V(restored) and V(rolled) note each finished node until all are, so that an interrupted roll resumes.
      type: list
      elements: str
    holder:
      description:
        - A name for this run. Another run's live claim gives code 15.
        - Without one, the run is the user and host that the task runs as, and V(restored) takes any such claim.
      type: str
    claim_for:
      description: How long the claim stays live after V(prepared), for what you do before V(restored).
      type: str
      default: 30m
    resume_within:
      description:
        - An unfinished roll that has been idle for longer is not resumed, and its nodes are all restarted.
        - V(0) never resumes. A O(roll_id) and a deferred roll have no such limit.
      type: str
      default: 12h
    roll_id:
      description:
        - What is being rolled out, such as a checksum of the configuration. A node whose latest id is this one is left alone,
          unless this run reboots and that was no reboot.
        - A mapping gives ids by name. Each name has its own latest id, and a node is left alone if it has all that are given.
      type: raw
    take_over:
      description: Adopt another run's claim on the node, although it is live.
      type: bool
      default: false
    reason:
      description: For V(paused) and V(deferred), why. For V(halted), why the run stopped, which is stored as the last failure.
      type: str
    waive:
      description: Steps that the node still needs from an unfinished roll, and that this run may skip. Without it, skipping one gives code 15.
      type: list
      elements: str
      choices: [reboot, version, before_restart_tasks, verify_tasks, after_restart_tasks]
    accept_changes:
      description:
        - Condition types, taint keys and resource names that may be worse after the restart than before, because you changed them on purpose.
        - Any other such change keeps the node cordoned, and gives code 13.
        - It also takes the name of a static pod that need not come back or follow the kubelet's version, without the node's, such as V(kube-proxy).
      type: list
      elements: str
    agentless_servers:
      description:
        - A mapping from each server that runs with C(disable-agent), and so has no Node, to the RV(agentless) that V(inspected) returned there.
        - Such a server is claimed but not cordoned, and its API server proves its restart. The live check before any other server asks it too.
        - V(rolled) reads its own host. After a reboot, give what a new V(inspected) returns, which has the new boot ID.
      type: dict
    static_pods:
      description:
        - For V(proved) and V(restored), a mapping from the node to the RV(static_pods) that V(restarted) or V(inspected) returned there.
        - A static pod that is not among them is not waited for. V(rolled) reads its own host.
      type: dict
    skip_checks:
      description:
        - V(health) skips the cluster's health before and after, but not O(gates). V(quorum) skips the checks of etcd.
        - V(api) is for expired certificates. Nothing is asked of the cluster or of etcd before the restart, so there is no claim and no drain.
          The proof still follows.
        - V(version) allows a downgrade, a skipped minor version, and an agent ahead of a server. O(expect_version) is still proved.
          A server still never goes back a minor version.
        - V(storage) skips the waits for Longhorn, Rook's Ceph and CloudNativePG, which V(health) does not.
        - V(host) restarts a node although its config, its program or its unit would keep it from starting again.
      type: list
      elements: str
      choices: [health, quorum, api, version, storage, host]

    quorum:
      description:
        - For V(restarted), the RV(quorum) that V(prepared) returned.
        - With it, a server whose own etcd is down may be restarted when the others have answered.
      type: dict
    servers:
      description: Nodes that count as servers, besides those with a control-plane or etcd label.
      type: list
      elements: str
    tasks:
      description:
        - The names of the task files that this run runs for the node, under the keys C(before_restart), C(verify) and C(after_restart).
        - The first is pending until V(confirmed), the second until V(restored), which must then follow V(proved), and the third until
          V(finished). With it, V(restored) refuses a node whose claim is gone.
      type: dict
    carry:
      description: Private to the role, which hands on in it what earlier calls returned.
      type: dict

EXAMPLES: |
  - name: Wait until the whole cluster is well
    noderoll.k8s.noderoll:
      state: healthy
      timeout: 5m

  - name: Drain a node
    noderoll.k8s.noderoll:
      state: drained
      name: worker-1
      delete_emptydir_data: true

  - name: On a server, check, drain, restart, prove and uncordon it
    noderoll.k8s.noderoll:
      state: rolled

  - name: Reboot an agent, with the API work done on a server
    block:
      - name: Take the node out
        noderoll.k8s.noderoll:
          state: prepared
          name: worker-1
          expect_reboot: true
          wait_for_volume_detach: true
        delegate_to: server-1
        register: prepared

      - name: Reboot
        ansible.builtin.reboot:
        when: prepared.restart_needed

      - name: Prove that it is back
        noderoll.k8s.noderoll:
          state: restored
          name: worker-1
          expect_reboot: true
          gates:
            - api_version: longhorn.io/v1beta2
              kind: Volume
              where: {.status.state: attached}
              field: .status.robustness
              equals: healthy
        delegate_to: server-1

RETURN:
  carry:
    description: Private to the role, for its next call.
    returned: for V(inspected), and to the role
    type: dict
  rc:
    description:
      - The return code, which is also the exit status.
      - V(0) done.
      - V(1) a fault in the module.
      - V(2) invalid arguments, or an unreadable kubeconfig.
      - V(10) cluster unreachable, credentials refused or not to be had, or permission refused.
      - V(11) no such node.
      - V(12) drain blocked, or not finished in time.
      - V(13) restart failed, or the node did not come back as it was.
      - V(14) cluster unhealthy.
      - V(15) refused as unsafe, for quorum, a pause or the version, because another node is out, or because the claim is lost or needs more. It outranks 14.
      - V(16) interrupted by a signal.
    returned: always
    type: int
  msg:
    description: What happened. On failure, the first few findings with cause and remedy, in under 2,000 characters.
    returned: always
    type: str
  stored_msg:
    description: The failure in words that are safe to store or pass on, as Events and O(state=status) have it. It quotes no pod, Event, webhook or journal.
    returned: failure
    type: str
  elapsed:
    description: The seconds that the call took.
    returned: always
    type: float
  step:
    description: Where the call ended, one of V(check), V(drain), V(restart), V(prove) and V(settle).
    returned: always
    type: str
  timings:
    description: The seconds for each step that ran.
    returned: always
    type: dict
  held:
    description: The seconds of the V(settle) step that were spent waiting for the new kubelet's first probes.
    returned: after a restart was proved
    type: float
  result:
    description: What was done, in the words of C(kubernetes.core.k8s_drain).
    returned: when V(cordoned), V(uncordoned) or V(drained) succeeds
    type: str
  node:
    description: The Node's true name.
    returned: when there is one
    type: str
  node_source:
    description: V(certificate) when the name is that of the kubelet's certificate; V(hostname) when there is none, and the name is a guess.
    returned: for V(inspected)
    type: str
  diagnostics_file:
    description: The path that was written.
    returned: on failure, with O(diagnostics_file)
    type: str
  evicted:
    description: C(namespace/name) of each pod that was taken off the node, or in check mode would be. It includes those of RV(lost_work) and RV(started_again).
    returned: always
    type: list
    elements: str
  stayed:
    description:
      - C(namespace), C(name), C(workload), C(reason) and C(detail) of each pod that stays on the node, since an eviction would hurt it.
      - C(reason) is one of V(EmptyDirData), V(Unmanaged), V(Work), V(Job), V(OnlyReplica), V(NoPlace), V(Preempts), V(Budget), V(Webhook),
        V(Floor) and V(NotDrained).
    returned: always
    type: list
    elements: dict
  deleted_data:
    description: C(namespace), C(name), C(workload) and C(volumes) of each pod whose emptyDirs were deleted by consent, but for scratch.
    returned: always
    type: list
    elements: dict
  started_again:
    description: C(namespace), C(name), C(workload) and C(detail) of each pod that a roll evicted from a Job with tries left.
    returned: always
    type: list
    elements: dict
  deferrable:
    description: True where work outlasted O(timeout), no pod was disturbed, and the node is back in service. A roll can go on without it.
    returned: with code 12, in that case
    type: bool
  lost_work:
    description: >-
      C(namespace), C(name), C(workload), C(reason) (V(JobFails), V(NotRetried), V(DoNotDisrupt) or V(Unmanaged)), C(detail) and C(hint)
      of each pod whose work is lost to its eviction or the reboot.
    returned: always
    type: list
    elements: dict
  interruptions:
    description:
      - Each workload that had no ready pod during the node's turn so far, with C(namespace), C(kind), C(name), C(seconds), C(reason), C(detail)
        and C(ongoing).
      - C(reason) is one of V(SingleReplica), V(NoReplacement), V(KeepAvailableOff), V(Rebooted), V(Preempted) and V(NotReady).
    returned: once a roll's call has taken up its node, and for V(drained) with O(keep_available); not in check mode
    type: list
    elements: dict
  ignored:
    description: C(kind), C(namespace), C(name) and C(reason) of what was passed over.
    returned: always
    type: list
    elements: dict
  blockers:
    description:
      - C(namespace), C(name), C(reason), C(detail) and C(hint) of each pod that holds up the drain, with its C(node).
      - C(workload) names its owner where that is known. C(consent) is null, or the C(option) and C(selector) that would accept the loss.
      - C(reason) is one of V(PodDisruptionBudget), V(MultipleBudgets), V(UnmanagedPod), V(EmptyDirData), V(DaemonSetPod), V(AdmissionDenied),
        V(EvictionFailed), V(NamespaceTerminating), V(Finalizer), V(KubeletDown), V(Terminating), V(StillRunning), V(EarlierWave),
        V(SurgePending), V(LastReadyPod), V(Interruption), V(WebhookOrder), V(WebhookDeadlock), V(KeepsReturning), V(VolumeAttached), V(Floor),
        V(BudgetNeverOpens), V(Preempts), V(BrokenReplacement), V(SurgeFailed) and V(WorkRunning).
    returned: always
    type: list
    elements: dict
  unhealthy:
    description: C(kind), C(namespace), C(name), C(node), C(reason), C(detail) and C(events) of each thing that is not healthy.
    returned: always
    type: list
    elements: dict
  restart_needed:
    description: False when the node was already restarted, for this O(roll_id) or by the roll that is being resumed, or is passed over.
    returned: for V(prepared) and V(rolled)
    type: bool
  already_done:
    description: True when the node's part in this roll had ended before, or it has none, so that the call left it alone.
    returned: for V(prepared), V(proved), V(restored) and V(rolled)
    type: bool
  passed_over:
    description: V(unneeded) for a node with no reason in O(only_if), or V(parked) for one with the label C(noderoll/parked).
    returned: when the call left the node alone for that
    type: str
  paused:
    description: C(reason), C(by) and C(since) of the pause, or null.
    returned: for V(planned), V(status), V(paused) and V(resumed); when a node is finished; and with code 15 when the pause is the cause
    type: dict
  quorum:
    description: C(members), the number of etcd members or 0 if that is not known, and C(confirmed), whether all the others answered. Hand it to V(restarted).
    returned: for V(prepared) and V(confirmed), on a server
    type: dict
  owed:
    description: What must pass before the node is finished. After V(restored), it is V([after_restart_tasks]) where V(finished) must follow.
    returned: for V(prepared) and V(restored)
    type: list
    elements: str
  cordon_kept:
    description: True when the node stays cordoned because the cordon is someone else's.
    returned: for V(restored) and V(rolled)
    type: bool
  restarted_at:
    description:
      - A moment on the node's clock when the old process was dead.
      - It is null after O(restart_command) and in check mode, where no such moment is known.
    returned: for V(restarted) and V(rolled)
    type: str
  journal:
    description: The last lines of the unit's journal, or of the output of O(restart_command).
    returned: when the restart failed
    type: list
    elements: str
  service:
    description: The systemd unit, or the script of OpenRC. It is null where O(restart_command) is given and none is found.
    returned: for V(inspected), and when a unit is restarted
    type: str
  static_pods:
    description:
      - C(namespace/name) of each static pod that the host has a manifest for, or that RKE2's settings will give one.
      - It is null or missing where a manifest or its folder cannot be read.
    returned: for V(inspected), and for V(restarted) and V(rolled) on the node
    type: list
    elements: str
  agentless:
    description: On a server with C(disable-agent), its C(address), C(api_server), C(etcd) and C(boot_id), for O(agentless_servers). Otherwise null.
    returned: for V(inspected)
    type: dict
  service_manager:
    description: V(systemd), V(openrc), or null where RV(service) is.
    returned: for V(inspected)
    type: str
  apiserver_port:
    description: The port of the API server on a server of k3s or kubeadm, for O(apiserver_port). Otherwise null.
    returned: for V(inspected)
    type: int
  roles:
    description: V(agent); or V(server), with V(control-plane) where it has an API server and V(etcd) where it is a member.
    returned: for V(inspected)
    type: list
    elements: str
  kubeconfig:
    description: The path of the host's admin kubeconfig, or null.
    returned: for V(inspected)
    type: str
  machine:
    description: The host's C(machine_id), C(system_uuid) and C(boot_id). One that cannot be read is empty.
    returned: for V(inspected)
    type: dict
  api_ready:
    description: Whether the host's own API server says that it is ready.
    returned: for V(inspected)
    type: bool
  reasons:
    description: The words of O(only_if) that hold for the host.
    returned: for V(inspected)
    type: list
    elements: str
  reason_details:
    description: A sentence on each of RV(reasons).
    returned: for V(inspected)
    type: dict
  reasons_unknown:
    description: Why each reason that was not judged was not. One that is in O(only_if) fails the call instead.
    returned: for V(inspected)
    type: dict
  version:
    description: The version of the host's kubelet, as its Node says, or null. On a server without a Node, that of its API server.
    returned: for V(inspected)
    type: str
  snapshot:
    description: The name of the snapshot. It is null in check mode.
    returned: for V(snapshotted)
    type: str
  plan:
    description:
      - One entry a node, in the order of the roll. Unfinished nodes come first, then servers, then agents. In a downgrade, servers come last.
      - Each has C(name), C(server), C(action) (V(roll), V(resume), V(skip), V(unneeded) or V(parked)), C(reasons), C(version),
        C(version_problem), C(restart_needed), C(drain), C(blockers), C(warnings) and C(pods), which would leave as of now; earlier nodes'
        pods may join them.
      - Its C(must_be_empty) is null where containers keep running, and otherwise says why no pod can stay.
      - Its C(unplaced) has C(namespace), C(name), C(workload), C(reason) (a resource or a rule, such as V(cpu) or V(affinity)) and C(detail) of each pod with
        nowhere to go.
      - Its C(below_floor) has an entry like those of RV(blockers) for each workload that will keep a ready pod, but fewer than its floor.
      - Its C(interruptions), C(lost_work), C(deleted_data), C(started_again) and C(stayed) are those that are expected. An interruption has
        its remedy as C(hint), and no C(seconds).
      - Its C(surged) has the pods that would be surged, and C(waits_for) the work that would be waited for, with the C(consent) to lose it.
      - Its C(remarks) are those of its C(warnings) that no list says too.
    returned: for V(planned)
    type: list
    elements: dict
  consent:
    description: The values of O(delete_emptydir_data) and O(force) that accept every loss that stops the plan. Empty if there is none.
    returned: for V(planned)
    type: dict
  batches:
    description: Lists of the nodes that go together, in order, without those that are skipped or passed over.
    returned: for V(planned)
    type: list
    elements: list
  claims:
    description: C(node), C(holder), C(phase), C(since), C(live), C(failure), C(owed) and a C(note) in words, for each node that a roll has out.
    returned: for V(planned) and V(status)
    type: list
    elements: dict
  parked:
    description: The nodes with the label C(noderoll/parked).
    returned: for V(planned) and V(status)
    type: list
    elements: str
  deferred:
    description: The nodes that are left for the next run.
    returned: for V(deferred)
    type: list
    elements: str
  rolls:
    description:
      - Each unfinished roll, with C(holder), C(roll_id), C(state) (V(running), V(deferred) or V(stopped)), C(reason), C(done) and C(to_do).
      - C(current) has C(node), C(step), C(waiting_for) and C(since) of each node that it is at. A wait shows after a few seconds.
      - C(expected_end) goes by the pace so far. It is null until a node is done, and for a roll that is not running or is paused.
    returned: for V(status)
    type: list
    elements: dict
  last_failure:
    description: C(node), C(holder), C(at), C(rc) and C(msg) of the last failure of a roll, or null. It is kept until that node is finished or released.
    returned: for V(status)
    type: dict
  lines:
    description: The status in words.
    returned: for V(status)
    type: list
    elements: str
