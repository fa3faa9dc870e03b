//! The cluster states of `pod-health.json`, each with its model-labelled verdict.

use crate::common::*;

fn cases() -> Vec<Value> {
    serde_json::from_str(include_str!("pod-health.json")).unwrap()
}

fn judge(title: &str) {
    let mut case = cases().into_iter().find(|case| case["case"] == title).unwrap();
    for object in case["objects"].as_array_mut().unwrap() {
        // Without a UID of its own, an Event gets its pod's real one.
        if let Some(Value::Object(involved)) = object.get_mut("involvedObject") {
            involved.remove("uid");
        }
    }
    let cluster = Cluster::bare();
    let stored = cluster.apply(case["objects"].take());
    for name in items(&case["then_delete"]) {
        let pod = stored.iter().find(|object| object["metadata"]["name"] == *name).unwrap();
        cluster.delete("Pod", &key(pod));
    }

    let outcome = cluster.run(json!({"state": "healthy", "wait": false})).changed(false);

    let healthy = case["healthy"] == true;
    let mut outcome = outcome.code(if healthy { 0 } else { 14 });
    assert_eq!(items(&outcome["unhealthy"]).is_empty(), healthy, "{outcome}");
    for words in items(&case["result_mentions"]) {
        outcome = outcome.mentions(text(words));
    }
    assert_eq!(cluster.writes(), [] as [Value; 0]);
}

macro_rules! cases {
    ($($test:ident: $title:literal,)*) => {
        $(#[test]
        fn $test() {
            judge($title);
        })*

        #[test]
        fn every_case_has_a_test() {
            assert_eq!(cases().iter().map(|case| text(&case["case"])).collect::<Vec<_>>(), [$($title),*]);
        }
    };
}

cases! {
    no_pods_at_all: "no pods at all",
    healthy_pod_with_init_in_its_name: "healthy pod with init in its name",
    healthy_pod_with_crash_and_error_in_its_name: "healthy pod with crash and error in its name",
    finished_job: "finished job",
    job_that_succeeded_on_its_second_try: "job that succeeded on its second try",
    job_at_work_one_of_its_containers_done: "job at work, one of its containers done",
    evicted_pod_already_replaced: "evicted pod, already replaced",
    terminating_pod_already_replaced: "terminating pod, already replaced",
    running_but_failing_its_readiness_probe: "running but failing its readiness probe",
    running_but_not_ready_in_kube_system: "running but not ready in kube-system",
    pending_in_kube_system: "pending in kube-system",
    crash_loop: "crash loop",
    job_pod_in_a_crash_loop: "job pod in a crash loop",
    image_cannot_be_pulled: "image cannot be pulled",
    init_container_in_a_crash_loop: "init container in a crash loop",
    unschedulable_the_schedulers_condition_listed_last: "unschedulable, the scheduler's condition listed last",
    empty_podscheduled_false_beside_a_ready_reason: "empty PodScheduled=False beside a Ready reason",
    nine_pending_pods: "nine pending pods",
    readiness_gate_not_met: "readiness gate not met",
    failed_pod_that_no_controller_will_replace: "failed pod that no controller will replace",
    every_pod_ready_but_the_deployment_is_one_short: "every pod ready, but the deployment is one short",
}
