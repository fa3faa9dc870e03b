---
# The least that Ansible's share of a roll can be: one upload of the binary to each host, and three empty calls in each turn.
- name: Upload the binary
  hosts: s1,s2,s3,a1,a2
  gather_facts: false
  tasks:
    - name: Upload it, and run it once
      ansible.builtin.script: ../../library/noderoll --version
      changed_when: false

    - name: Call three times
      ansible.builtin.raw: "true"
      loop: [prepared, restarted, restored]
      throttle: 1
      changed_when: false
