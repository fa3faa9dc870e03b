---
- name: Put the old files back
  ansible.builtin.import_tasks: ../kept/restore.yml
  vars:
    noderoll_has_other_way_back: "{{ noderoll_package.rc == 0 }}"

- name: Install the old packages
  ansible.builtin.import_tasks: install_rpms.yml
  become: "{{ rke2_rolling_restart_become }}"
  vars:
    noderoll_rpms: "{{ noderoll_kept }}/rpms"
  when: noderoll_package.rc == 0 and rke2_rolling_restart_reached in ['drained', 'restarted']
