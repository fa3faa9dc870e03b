---
- name: Read each host's settings
  ansible.builtin.import_tasks: settings.yml

- name: Ask the hosts what they are
  ansible.builtin.import_tasks: inspect.yml

- name: Plan the roll
  ansible.builtin.import_tasks: plan.yml

- name: Take the turns
  ansible.builtin.import_tasks: turns.yml

- name: Report, and fail if the roll stopped
  ansible.builtin.import_tasks: report.yml
