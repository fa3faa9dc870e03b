---
# Ansible's own difference would show the file's tokens.
- name: Compare the file with the template  # noqa: risky-file-permissions
  ansible.builtin.template:
    src: "{{ noderoll_template }}"
    dest: "{{ noderoll_config }}"
    follow: true
  check_mode: true
  diff: false
  register: noderoll_compared

- name: Read the file  # noqa: no-handler
  ansible.builtin.slurp:
    src: "{{ noderoll_config }}"
  no_log: true
  register: noderoll_old_config
  failed_when: noderoll_old_config.content is not defined and 'not found' not in noderoll_old_config.msg | lower
  when: noderoll_compared is changed

- name: Note the difference
  noderoll_job:
    step: note_config
    path: "{{ noderoll_config }}"
    differs: "{{ noderoll_compared is changed }}"
    is_unloaded: "{{ noderoll_config in noderoll_host.changed_files | default([], true) }}"
    old: "{{ noderoll_old_config.content | default('') }}"
    new: "{{ lookup('ansible.builtin.template', noderoll_template) if noderoll_compared is changed else '' }}"
  no_log: true
