---
# The peer of the case `agents`: a loop of kubectl over a fifth of the agents at a time, which is kubespray's default.
- name: Roll with kubectl
  hosts: workers
  serial: 20%
  gather_facts: false
  tasks:
    - name: Drain
      ansible.builtin.command: kubectl drain {{ inventory_hostname }} --ignore-daemonsets --timeout=20m
      delegate_to: localhost
      changed_when: true

    - name: Restart  # noqa: command-instead-of-module
      ansible.builtin.command: systemctl restart rke2-agent
      changed_when: true

    - name: Uncordon
      ansible.builtin.command: kubectl uncordon {{ inventory_hostname }}
      delegate_to: localhost
      changed_when: true

    - name: Wait  # noqa: run-once[task]
      ansible.builtin.command: kubectl wait nodes,pods --all --all-namespaces --for=condition=Ready --timeout=20m
      delegate_to: localhost
      run_once: true
      changed_when: false
