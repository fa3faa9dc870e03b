---
# A node that is back in service keeps running the new files, so it must keep them.
- name: Put the old files back
  ansible.builtin.script:
    cmd: "{{ [_rke2_rolling_restart_job_files.folder ~ '/kept/files.sh', 'restore', noderoll_kept] | map('quote') | join(' ') }}"
  become: "{{ rke2_rolling_restart_become }}"
  register: noderoll_restored
  changed_when: true
  when: rke2_rolling_restart_reached in ['drained', 'restarted']

# Another restart would only run the same files, and would pass for a rollback.
- name: Check that there was a way back
  ansible.builtin.assert:
    that: noderoll_has_other_way_back | default(false) or 'Put back' in noderoll_restored.stdout
    fail_msg: The new files were on the host before this playbook ran, so it has no older ones. Put those back by hand.
    quiet: true
  when: rke2_rolling_restart_reached == 'restarted'
