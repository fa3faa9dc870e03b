---
# RKE2's tarball, or the program of k3s. Sets noderoll_new_files: where each file lies now, by where it belongs.
- name: Fetch and try the files
  vars:
    noderoll_is_k3s: "{{ noderoll_host.product == 'k3s' }}"
    noderoll_name: "{{ {'amd64': 'k3s', 'arm64': 'k3s-arm64'}[noderoll_host.cpu] if noderoll_is_k3s else 'rke2.linux-' ~ noderoll_host.cpu ~ '.tar.gz' }}"
    noderoll_official: https://github.com/{{ 'k3s-io/k3s' if noderoll_is_k3s else 'rancher/rke2' }}/releases/download
    noderoll_release: "{{ (upgrade_mirror | default(noderoll_official, true) | trim).rstrip('/') }}/{{ noderoll_version | replace('+', '%2B') }}"
    noderoll_unpacked: "{{ noderoll_downloads }}/unpacked"
    noderoll_new_program: "{{ noderoll_downloads ~ '/' ~ noderoll_name if noderoll_is_k3s else noderoll_unpacked ~ '/bin/rke2' }}"
  block:
    - name: Download the release, and check its checksum
      ansible.builtin.get_url:
        url: "{{ noderoll_release }}/{{ noderoll_name }}"
        checksum: sha256:{{ noderoll_release }}/{{ noderoll_checksums }}
        dest: "{{ noderoll_downloads }}/{{ noderoll_name }}"
        tmp_dest: "{{ noderoll_downloads }}"
        mode: "0700"
        timeout: 30
      changed_when: false
      when: noderoll_source_folder is falsy

    - name: Take the release from the folder
      ansible.builtin.include_tasks: copy_checked.yml
      vars:
        noderoll_names: ["{{ noderoll_name }}"]
      when: noderoll_source_folder is truthy

    - name: Unpack it
      ansible.builtin.unarchive:
        src: "{{ noderoll_downloads }}/{{ noderoll_name }}"
        dest: "{{ noderoll_unpacked }}"
        remote_src: true
        list_files: true
        extra_opts: [--no-same-owner]
      register: noderoll_tarball
      changed_when: false
      when: not noderoll_is_k3s

    - name: Ask the new program for its version
      ansible.builtin.command:
        argv: ["{{ noderoll_new_program }}", --version]
      register: noderoll_new_version
      changed_when: false
      timeout: 60

    - name: Check that it is the version that was asked for
      ansible.builtin.assert:
        that: noderoll_version in noderoll_new_version.stdout.split()
        fail_msg: "{{ noderoll_name }} is not {{ noderoll_version }}. It says: {{ noderoll_new_version.stdout_lines[:1] | join }}"
        quiet: true

    # Elsewhere than in /usr/local, the installer has rewritten the units and scripts. The .env files are the user's.
    - name: List the files to put in place
      ansible.builtin.set_fact:
        noderoll_new_files: >-
          {{ dict(noderoll_others | map('regex_replace', '^', '/usr/local/') | zip(noderoll_others | map('regex_replace', '^', noderoll_unpacked ~ '/')))
             | combine({noderoll_host.program: noderoll_new_program}) }}
      vars:
        noderoll_others: >-
          {{ noderoll_tarball.files | map('regex_replace', '^[.]/', '') | select('match', '(bin|lib|share)/') | reject('search', '(/|[.]env)$') | list
             if noderoll_host.program == '/usr/local/bin/rke2' else [] }}
