---
# Copies the files in noderoll_names from upgrade_folder, and checks each copy against the release's checksums.
- name: Check that the folder has the files
  ansible.builtin.assert:
    that: (noderoll_source_folder ~ '/' ~ item) is file
    fail_msg: "upgrade_folder has no {{ item }}."
    quiet: true
  loop: "{{ [noderoll_checksums] + noderoll_names }}"

- name: Copy the files
  ansible.builtin.copy:
    src: "{{ noderoll_source_folder }}/{{ item }}"
    dest: "{{ noderoll_downloads }}/{{ item }}"
    mode: "0700"
  loop: "{{ noderoll_names }}"
  changed_when: false

- name: Take their checksums
  ansible.builtin.stat:
    path: "{{ noderoll_downloads }}/{{ item }}"
    checksum_algorithm: sha256
    get_mime: false
  loop: "{{ noderoll_names }}"
  register: noderoll_copies

- name: Check the checksums
  ansible.builtin.assert:
    that: noderoll_listed is search(item.stat.checksum ~ ' +[*]?([.]/)?' ~ item.item | regex_escape ~ '\s*$', multiline=true, ignorecase=true)
    fail_msg: "The checksum of {{ item.item }} is not the one in {{ noderoll_checksums }}."
    quiet: true
  vars:
    noderoll_listed: "{{ lookup('ansible.builtin.file', noderoll_source_folder ~ '/' ~ noderoll_checksums) }}"
  loop: "{{ noderoll_copies.results }}"
  loop_control:
    label: "{{ item.item }}"
