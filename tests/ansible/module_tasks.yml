---
# What a user may do with the module. test_collection.py runs this on the oldest and the newest ansible-core.
- name: Use the module from the collection
  hosts: agent-1
  gather_facts: false
  module_defaults:
    group/noderoll.k8s.noderoll:
      host: "{{ api.url }}"
      ca_cert: "{{ api.ca_cert }}"
    noderoll.k8s.noderoll:
      name: agent-1
  tasks:
    - name: Cordon from a server, with a secret among the options
      noderoll.k8s.noderoll:
        state: cordoned
        api_key: "{{ api.tokens.admin }}"
      delegate_to: server-1
      register: cordoned

    - name: Uncordon, with the secret in the environment
      noderoll.k8s.noderoll:
        state: uncordoned
      environment:
        K8S_AUTH_API_KEY: "{{ api.tokens.admin }}"
      register: uncordoned

    - name: Judge health in the background
      noderoll.k8s.noderoll:
        state: healthy
        api_key: "{{ api.tokens.admin }}"
        health_namespaces: [kube-system]
      async: 300
      poll: 1
      register: background

    - name: Quote a message from the cluster that looks like a template
      noderoll.k8s.noderoll:
        state: healthy
        api_key: "{{ api.tokens.admin }}"
        wait: false
      register: unhealthy
      failed_when: unhealthy.rc != 14

    - name: Inspect through become
      noderoll.k8s.noderoll:
        state: inspected
        data_dir: "{{ rke2_data_path }}"
      vars:
        ansible_become: true
        ansible_become_exe: "{{ sudo }}"
      register: inspected

    - name: Check the results
      ansible.builtin.assert:
        that:
          - cordoned is changed
          - uncordoned is changed
          - background.rc == 0
          - background.finished is truthy
          - unhealthy.msg is search('6 [*] 7')
          - inspected.node == 'agent-1'
